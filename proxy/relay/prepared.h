#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <list>
#include <map>
#include <string>
#include <vector>

#include "pool/backend.h"
#include "proxy/relay/context.h"
#include "proxy/relay/inbox.h"
#include "proxy/relay/outbox.h"

namespace pgfan::relay {

// A client's prepared statements, and their presence on whichever backend is its home.
//
// A named statement lives on home under its own name, or, if it is to follow the client, under a
// name that clients share. Changes are assumed to succeed and undone if they do not. That is exact
// up to the next Sync, because an error skips everything that relied on them; past a Sync, a
// request waits for the outcome. A method that returns false is waiting, and has sent nothing of
// the client's.
class PreparedStatements {
 public:
  // Of statement text. Further statements keep their own names, which pins the client.
  static constexpr size_t kMostBytes = size_t{64} << 20U;

  PreparedStatements(Context& context, Outbox& outbox) : context_(context), outbox_(outbox) {}

  // Null if there is none, or pgfan cannot know its text. The empty name is the unnamed statement.
  [[nodiscard]] const StatementPtr& find(std::string_view name) const;
  [[nodiscard]] bool contains(std::string_view name) const;

  void on_new_home() { home_has_unnamed_ = false; }

  bool parse(pool::Backend& home, const Message& message, std::string_view name,
             StatementPtr statement, bool follows);
  bool close(pool::Backend& home, const Message& message, std::string_view name);
  // Puts the statement on home if need be, and changes `name` to what it is called there.
  // `doomed`: home's transaction has failed, and the reply will not depend on the statement's text.
  bool locate(pool::Backend& home, std::string_view& name, bool doomed);
  // While locate() waits for a Describe, which gives the parameters even of a statement that no
  // longer parses.
  void set_describing(StatementPtr statement) { describing_ = std::move(statement); }
  void announce_parameters();
  // For the Describe of the unnamed statement, which is worth remembering.
  pool::Then remember_description();

  // For a Query, which destroys the unnamed statement.
  pool::Then drop_unnamed(const pool::Conversation& home) { return change_unnamed(home, nullptr); }
  // For statements that home did not parse as the client sent them.
  void define(std::string_view name, StatementPtr statement);

  // Before SQL that refers to prepared statements: gives those their own names on home.
  bool may_expose(pool::Conversation& home, const Statement& statement) const;
  void expose(pool::Backend& home, const Statement& statement);
  // The statement exposed last has now been told to run.
  void on_execute() { sql_pending_ = sql_pending_ || std::exchange(sql_bound_, false); }
  void on_command_complete(std::string_view tag);
  void on_drained();
  // Takes back what expose() gave. True if that sent something.
  bool conceal(pool::Backend& home);

  // Puts the client's name for a statement in the place of pgfan's.
  void translate(uint32_t serial, protocol::Error& error) const;

 private:
  struct SqlCommand {
    sql::Lead lead;
    std::string name;
  };

  bool is_settled(pool::Conversation& home) const;
  bool locate_unnamed(pool::Backend& home, bool doomed);
  pool::Then change_unnamed(const pool::Conversation& home, StatementPtr statement);
  void begin_change(const pool::Conversation& home);
  void install(pool::Backend& home, const StatementPtr& statement);
  void verify(pool::Backend& home, std::string_view name, const StatementPtr& statement,
              bool between_transactions);
  void alias(pool::Backend& home, const std::string& name, const Statement* statement);
  void put(std::string_view name, StatementPtr statement);
  void remove(std::string_view name);
  void give_key(Statement& statement) {
    statement.key = {context_.client, ++keys_};
    statement.parsed_at = context_.host.now();
    statement.serial = static_cast<uint32_t>(keys_) | (1U << 31U);
  }

  Context& context_;
  Outbox& outbox_;
  // A null entry is a name known to be taken.
  absl::flat_hash_map<std::string, StatementPtr> named_;
  // A request looks its statement up several times. Null after any change.
  mutable const decltype(named_)::value_type* last_found_ = nullptr;
  // Names by serial of those whose Close is unanswered, because an earlier Bind may still fail.
  std::map<uint32_t, std::string> closed_;
  size_t bytes_ = 0;
  uint64_t keys_ = 0;
  uint64_t change_segment_ = 0;
  int changes_ = 0;

  StatementPtr describing_;
  StatementPtr unnamed_;
  StatementPtr confirmed_unnamed_;
  uint64_t unnamed_segment_ = 0;
  int unnamed_changes_ = 0;
  bool home_has_unnamed_ = false;

  bool verifying_ = false;
  bool sql_bound_ = false;
  bool sql_pending_ = false;
  std::list<SqlCommand> sql_commands_;
  absl::flat_hash_set<std::string> aliases_;
};

// Fails home's transaction as an error of the client's own would. With an error, the client gets it
// at that point.
void fail_home(pool::Conversation& home, Outbox& outbox, std::optional<protocol::Error> error);

}  // namespace pgfan::relay
