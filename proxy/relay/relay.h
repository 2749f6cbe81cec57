#pragma once

#include "proxy/relay/context.h"
#include "proxy/relay/footprint.h"
#include "proxy/relay/inbox.h"
#include "proxy/relay/outbox.h"
#include "proxy/relay/prepared.h"
#include "proxy/relay/reader.h"
#include "proxy/relay/replies.h"
#include "proxy/relay/reported.h"
#include "proxy/relay/stopwatch.h"
#include "proxy/relay/transaction.h"

namespace pgfan::relay {

// The way from a client to its home: gives home the messages at the front of the inbox, and keeps
// the records of their session. By itself it is a plain proxy; fan-out drives it one request at a
// time.
//
// A method that returns false must wait for home, and is to be called again later.
class Relay {
 public:
  // Beyond this much unsent or unanswered, nothing more is given to home.
  static constexpr size_t kMostBacklog = size_t{256} << 10U;

  // `greeting` is what the client was told at login.
  Relay(Context& context, protocol::Buffer& client, const protocol::Parameters& greeting);

  void attach(pool::Backend& home);
  pool::Backend& detach();
  [[nodiscard]] pool::Backend* home() const { return home_; }
  // Only while there is a home.
  [[nodiscard]] pool::Conversation& conversation() const { return home_->conversation; }
  // Call after each event.
  void catch_up();

  // The message at the front. `on_bound` is for a Bind.
  bool forward(const Message& message, const pool::Then& on_bound = nullptr);
  bool forward_until(uint64_t offset, const pool::Then& on_bound = nullptr);
  // All of a request in the extended protocol, or the Query that it begins.
  bool forward(const Request& request);
  void forward_tail();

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

  RequestReader requests(Position from) { return {inbox, statements, prepared, from}; }
  // Home has yet to answer a statement of the client.
  [[nodiscard]] bool busy() const { return stopwatch.running(); }
  [[nodiscard]] const Replies& replies() const { return replies_; }

  Inbox inbox;
  Outbox outbox;
  Reported reported;
  Transaction transaction;
  SessionState state;
  PreparedStatements prepared;
  StatementReader statements;
  Footprint footprint;
  Stopwatch stopwatch;

 private:
  enum class Timing : uint8_t { here, by_caller };

  bool send(const Message& message, const pool::Then& on_bound);
  bool send_parse(const Message& message);
  bool send_bind(const Message& message, const pool::Then& then);
  bool send_describe(const Message& message);
  bool send_execute(const Message& message, pool::Then then);
  bool send_query(const Message& message, size_t first_piece);
  void count(const Statement& statement);
  void end_split_query();

  Context& context_;
  Replies replies_;
  pool::Backend* home_ = nullptr;
  Timing timing_ = Timing::here;
  // Home's unnamed portal was bound but a helper ran it.
  bool portal_passed_over_ = false;
};

}  // namespace pgfan::relay
