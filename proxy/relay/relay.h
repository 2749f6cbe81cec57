#pragma once

#include <optional>

#include "proxy/relay/context.h"
#include "proxy/relay/footprint.h"
#include "proxy/relay/inbox.h"
#include "proxy/relay/outbox.h"
#include "proxy/relay/prepared.h"
#include "proxy/relay/reader.h"
#include "proxy/relay/stopwatch.h"

namespace pgfan::relay {

inline protocol::Error cancelled() {
  return protocol::Error::statement("57014", "canceling statement due to user request");
}

// Home's transaction, as far as its replies have shown.
struct Transaction {
  enum class Block : uint8_t {
    none,
    open,
    failed,
    // One has just ended, and AND CHAIN may have begun the next.
    unsure,
  };

  Block block = Block::none;
  bool wrote = false;
  bool has_savepoint = false;
};

// The way between a client and its home: gives home the messages at the front of the inbox, and the
// client the replies. By itself it is a plain proxy; fan-out drives it one request at a time.
//
// A method that returns false must wait for home, and is to be called again later.
class Relay final : private pool::Conversation::Listener {
 public:
  // Beyond this much unsent or unanswered, nothing more is given to home.
  static constexpr size_t kMostBacklog = size_t{256} << 10U;

  Relay(Context& context, protocol::Buffer& client, std::string application_name);

  void attach(pool::Backend& home);
  pool::Backend& detach();
  [[nodiscard]] pool::Backend* home() const { return home_; }
  // Only while there is a home.
  [[nodiscard]] pool::Conversation& conversation() const { return home_->conversation; }
  // Call after each event.
  void catch_up();
  // Takes in the parameters that the client was told at login.
  void greet(const protocol::Parameters& parameters);

  // The message at the front. `on_bound` is for a Bind.
  bool forward(const Message& message, const pool::Then& on_bound = nullptr);
  bool forward_until(uint64_t offset, const pool::Then& on_bound = nullptr);
  // All of a request in the extended protocol, or the Query that it begins.
  bool forward(const Request& request);
  void forward_tail();
  void drop(const Message& message);

  // A request in three steps, with the statement of a Query turned into Parse, Bind and Execute.
  // The caller times it.
  bool open(const Request& request, pool::Then on_bound);
  void execute(const Request& request, pool::Then on_done);
  // In place of execute(), when the answer has come from elsewhere.
  void pass_over(const Request& request);
  // Its Flushes and its Sync, as far as they have come.
  void finish(const Request& request);

  // What is left of a Query that has been split.
  bool forward_rest();
  // Answers the statement at the front with an error, without running it.
  void refuse(const protocol::Error& error);
  // Throws away what a refusal without a home makes void. True while that goes on.
  bool discard_refused();
  // Answers a Sync while there is no home.
  void answer_ready();

  RequestReader requests(Position from) { return {inbox, statements, prepared, from}; }
  [[nodiscard]] const Transaction& transaction() const { return transaction_; }
  // Home has yet to answer a statement of the client.
  [[nodiscard]] bool busy() const { return stopwatch_.running(); }
  void note_write() { transaction_.wrote = true; }
  // As the client last heard it.
  [[nodiscard]] const std::string& application_name() const { return application_name_; }
  // Why home was lost.
  [[nodiscard]] const protocol::Error* loss() const { return loss_.get(); }
  // Whether DISCARD ALL has run since the last call.
  bool take_discard() { return std::exchange(discarded_, false); }

  Inbox inbox;
  Outbox outbox;
  SessionState state;
  PreparedStatements prepared;
  StatementReader statements;
  Footprint footprint;

 private:
  enum class Timing : uint8_t { here, by_caller };

  void on_reply(const pool::Owed& owed, const protocol::Piece& piece) override;
  void on_lost(const protocol::Error& error) override;
  bool is_hidden(const pool::Owed& owed, const protocol::Piece& piece);
  void on_command_complete(std::string_view tag);
  void on_ready(char status);
  void on_parameter(const protocol::Piece& piece);
  void on_error(const pool::Owed& owed, const protocol::Piece& piece);
  void take_dialect(std::string_view name, std::string_view value);

  bool send(const Message& message, const pool::Then& on_bound);
  bool send_parse(const Message& message);
  bool send_bind(const Message& message, const pool::Then& then);
  bool send_describe(const Message& message);
  bool send_execute(const Message& message, pool::Then then);
  bool send_query(const Message& message, size_t first_piece);
  void count(const Statement& statement);
  void end_split_query();
  bool begins_block(const Message& message);

  Context& context_;
  pool::Backend* home_ = nullptr;
  std::unique_ptr<protocol::Error> loss_;
  Stopwatch stopwatch_;
  const std::string login_name_;
  std::string application_name_;
  Transaction transaction_;
  Timing timing_ = Timing::here;
  // Home's unnamed portal was bound but a helper ran it.
  bool portal_passed_over_ = false;
  // The statement put in front of the rest of a Query is still being answered.
  bool hiding_filler_ = false;
  // The last error was in the execution of a statement of a split Query.
  bool piece_failed_ = false;
  bool discarding_tail_ = false;
  bool server_utf8_ = false;
  bool refusing_ = false;
  bool discarded_ = false;
};

}  // namespace pgfan::relay
