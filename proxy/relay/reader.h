#pragma once

#include <map>
#include <optional>

#include "proxy/relay/context.h"
#include "proxy/relay/inbox.h"
#include "proxy/relay/prepared.h"
#include "proxy/relay/state.h"

namespace pgfan::relay {

// The messages that run one statement to its end: part of a Query, or
// [Parse] [Describe] Bind [Describe] Execute on the unnamed portal, with the Flushes and the Sync
// that follow.
struct Request {
  StatementPtr statement;
  // Null in the extended protocol.
  ScriptPtr script = nullptr;
  Position begin = {};
  Position end = {};
  // The offset of its Execute.
  uint64_t execute_at = 0;
  // Both are valid until the inbox changes.
  std::string_view name = {};
  std::string_view arguments = protocol::Bind::kNoArguments;
  uint32_t row_limit = 0;
  bool parses = false;
  // It ends with a Sync, or is the last of its Query.
  bool syncs = false;
  // It ends with a Flush or a Sync, so the client may now be waiting.
  bool awaited = false;
};

// A request that stays valid while more arrives in the inbox.
class KeptRequest : public Request {
 public:
  KeptRequest() = default;
  KeptRequest(const KeptRequest&) = delete;
  KeptRequest& operator=(const KeptRequest&) = delete;
  ~KeptRequest() = default;

  void keep(const Request& request) {
    Request::operator=(request);
    name = name_ = request.name;
    arguments = arguments_ = request.arguments;
  }

 private:
  std::string name_;
  std::string arguments_;
};

// Turns the client's SQL into statements.
class StatementReader {
 public:
  StatementReader(Context& context, Inbox& inbox, SessionState& state, const sql::Dialect& dialect)
      : context_(context), inbox_(inbox), state_(state), dialect_(dialect) {}

  StatementPtr read(const protocol::Parse& parse);
  // These two are for the message at `offset` of the inbox, which is read only once.
  const StatementPtr& read(const protocol::Parse& parse, uint64_t offset);
  const ScriptPtr& read(const Message& query, uint64_t offset);

 private:
  const std::vector<sql::Scanned>* scan(std::string_view text);
  void note_settings(const sql::Scanned& scanned);
  void fill(Statement& statement, const sql::Scanned& scanned);

  Context& context_;
  Inbox& inbox_;
  SessionState& state_;
  const sql::Dialect& dialect_;
};

// Reads requests ahead in the inbox, leaving them there. Use it before the inbox changes.
class RequestReader {
 public:
  RequestReader(const Inbox& inbox, StatementReader& statements, const PreparedStatements& prepared,
                Position from)
      : inbox_(inbox), statements_(statements), prepared_(prepared), position_(from) {}

  // Nothing if what comes next is anything but a whole request.
  std::optional<Request> next();
  // Takes in the Flushes and the Sync that have come for a request which ends here.
  void absorb_ending(Request& request);
  // Tells of a request that lies before the starting point, but has not been relayed yet.
  void assume(const Request& earlier);
  [[nodiscard]] Position position() const { return position_; }

 private:
  std::optional<Request> next_piece(const Message& query);
  std::optional<Request> next_extended();

  const Inbox& inbox_;
  StatementReader& statements_;
  const PreparedStatements& prepared_;
  Position position_;
  std::map<std::string, StatementPtr, std::less<>> assumed_;
};

}  // namespace pgfan::relay
