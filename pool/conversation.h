#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "protocol/error.h"
#include "protocol/framer.h"
#include "protocol/messages.h"

namespace pgfan::pool {

// Who gets the replies to a request.
enum class Route : uint8_t {
  // The listener.
  shown,
  // The listener, which is told that the request stands for one statement of a Query.
  piece,
  // The listener, which is told that the request is a Query with a statement put in front.
  rest,
  // Nobody, but an error goes to the listener.
  quiet,
  hidden,
};

struct Answer {
  enum class Outcome : uint8_t { done, failed, skipped };

  Outcome outcome = Outcome::done;
  // Unless done: the error of this request, or of the one that made the server skip it.
  protocol::Error error;
  // Of an Execute that is quiet or hidden, or of a call.
  protocol::Rows rows;
  // Of a hidden request: the last warning, as on the wire.
  std::string warning;
  // Of a Describe: the bodies of ParameterDescription and RowDescription.
  std::string parameters;
  std::string columns;

  [[nodiscard]] bool ok() const { return outcome == Outcome::done; }
  // The first column of the first row, or nothing.
  [[nodiscard]] std::string_view value() const;
};

// Called when a request has been answered in full. After an error, the skipped requests are called
// last to first and then the failed one, which is the order in which to undo what they assumed.
using Then = std::function<void(Answer&)>;

struct Owed {
  // The type of the request's message.
  char request = 0;
  Route route = Route::shown;
  // Added to the position in errors and notices.
  int32_t shift = 0;
  Then then = nullptr;
  // For the listener to recognise the request by.
  uint32_t tag = 0;
  // Its Then concerns the backend alone, and is called whoever has that by then.
  bool lasting = false;
};

// Equal for equal parameters, application_name aside.
uint64_t digest_of(const protocol::Parameters& reported);

// The exchange with one backend: writes requests to a buffer, keeps the queue of replies that the
// backend owes, and matches each reply to its request. Callers bound the queue through backlog().
class Conversation {
 public:
  // Neither call may end the loan of the backend.
  class Listener {
   public:
    // Also gets what arrives unasked. `owed` is valid during the call.
    virtual void on_reply(const Owed& owed, const protocol::Piece& piece) = 0;
    // The connection is gone. No Then that is still owed will be called.
    virtual void on_lost(const protocol::Error& error) = 0;

   protected:
    ~Listener() = default;
  };

  Conversation(protocol::Buffer& out, protocol::Parameters reported)
      : out_(out), reported_(std::move(reported)), digest_(digest_of(reported_)) {}

  // Replies still owed to the last listener are hidden from the new one.
  void set_listener(Listener* listener);

  // While skipping(), only Sync may be sent.
  void send(std::string_view message, Owed owed);
  void parse(const protocol::Parse& parse, Route route, Then then = nullptr, int32_t shift = 0);
  void bind(const protocol::Bind& bind, Route route, Then then = nullptr, int32_t shift = 0);
  void describe(protocol::Target target, Route route, Then then = nullptr);
  void execute(protocol::Execute execute, Route route, Then then = nullptr, int32_t shift = 0);
  void close(protocol::Target target, Route route);
  void query(std::string_view text, Route route, Then then = nullptr, int32_t shift = 0);
  void sync(Route route, Then then = nullptr);
  // Tags the request sent last.
  void tag(uint32_t value) {
    if (!owed_.empty()) owed_.back().tag = value;
  }
  // Asks for what is owed. Does nothing if that has been done.
  void flush();
  // The same, and also stops the idle timers that the server starts at ReadyForQuery.
  void keep_awake();
  // True if nothing is owed. Otherwise asks for it.
  bool drain() {
    if (!drained()) flush();
    return drained();
  }
  // The same, but also true during a COPY, where it is the server that waits.
  bool drain_unless_copying() { return copying_in() || drain(); }
  // Bytes that call for no reply: CopyData, or the rest of a large message.
  void send_raw(std::string_view bytes) { out_.append(bytes); }

  // Runs one of pgfan's own statements, leaving the unnamed statement and portal alone.
  void run(const protocol::Command& command, Route route, Then then = nullptr);
  // The same, more cheaply, where those two are of no use to anyone.
  void run_unnamed(std::string_view sql, Route route, Then then = nullptr);
  // A function without arguments, at less cost than any SQL. Like a Query, it ends the segment.
  void call(uint32_t function, Then then);
  // For what must succeed if the backend is to be used at all.
  void query_or_lose(std::string_view text);
  // Whether run() leaves its statements prepared. A client that owns the session would see them.
  void keep_own_statements(bool keep) { keep_own_ = keep; }
  void close_own_statements();

  void receive(std::string_view bytes);
  void lose(const protocol::Error& error);

  [[nodiscard]] bool lost() const { return mode_ == Mode::lost; }
  [[nodiscard]] bool drained() const { return owed_.empty() && framer_.between_messages(); }
  // After an error, the server ignores everything up to the next Sync.
  [[nodiscard]] bool skipping() const { return mode_ == Mode::skipping; }
  [[nodiscard]] bool copying_in() const { return mode_ == Mode::copying_in; }
  // Nothing has been sent since the last Sync or Query. Until it is drained, such a Query may yet
  // turn out to be skipped.
  [[nodiscard]] bool synced() const { return tail_ <= Tail::flush_after_sync; }
  // Counts the Syncs and Queries sent. An error skips all that follows it in its segment.
  [[nodiscard]] uint64_t segment() const { return segment_; }
  // Of the last ReadyForQuery.
  [[nodiscard]] char status() const { return status_; }
  // Between transactions, and owing nothing.
  [[nodiscard]] bool idle() const { return drained() && synced() && status_ == 'I'; }
  // A failed COPY may or may not have swallowed a Sync; the next own statement shows which.
  [[nodiscard]] bool may_owe_ready() const { return copy_sync_ == CopySync::in_doubt; }
  // Counts the DISCARD ALLs and DEALLOCATE ALLs that succeeded.
  [[nodiscard]] uint64_t deallocations() const { return deallocations_; }
  [[nodiscard]] size_t backlog() const { return out_.size() + (owed_.size() * kOwedWeight); }
  [[nodiscard]] const protocol::Parameters& reported() const { return reported_; }
  [[nodiscard]] uint64_t reported_digest() const { return digest_; }

 private:
  enum class Mode : uint8_t { normal, skipping, copying_in, lost };
  // What was sent last. A Query counts as a Sync.
  enum class Tail : uint8_t { sync, flush_after_sync, request, flush_after_request };
  // The server ignores the Syncs that it reads during a COPY, but one that fails may not get so
  // far.
  enum class CopySync : uint8_t { none, swallowed, in_doubt };

  static constexpr size_t kOwedWeight = 8;
  static constexpr size_t kMostOwn = 64;
  // Of the answer to one of pgfan's own statements.
  static constexpr size_t kLongestRow = size_t{16} << 20U;

  void expect(Owed owed);
  void on_piece(const protocol::Piece& piece);
  void on_unasked(const protocol::Piece& piece);
  void collect(Owed& owed, const protocol::Piece& piece);
  void collect_rows(const protocol::Piece& piece);
  void fence_off_copy();
  void make_lasting();
  void finish_front();
  void fail_front();
  void begin_copy_in();
  void note_copy_sync(CopySync news);
  void forget_statements();
  void tell(const Owed& owed, const protocol::Piece& piece);

  protocol::Buffer& out_;
  protocol::Parameters reported_;
  uint64_t digest_;
  protocol::Framer framer_;
  std::deque<Owed> owed_;
  Answer answer_;
  // The pieces so far of a long row.
  protocol::Buffer row_;
  // SQL to statement name.
  std::map<std::string, std::string, std::less<>> own_;
  Listener* listener_ = nullptr;
  uint64_t segment_ = 0;
  uint64_t deallocations_ = 0;
  uint32_t own_names_ = 0;
  Mode mode_ = Mode::normal;
  char status_ = 'I';
  Tail tail_ = Tail::sync;
  CopySync copy_sync_ = CopySync::none;
  bool keep_own_ = true;
};

// Every statement and portal that pgfan names on a backend begins so.
inline constexpr std::string_view kOwnPrefix = "pgfan#";

}  // namespace pgfan::pool
