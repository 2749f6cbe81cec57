#pragma once

#include <absl/container/flat_hash_set.h>

#include <list>
#include <string>

#include "pool/backend.h"
#include "proxy/relay/named.h"

namespace pgfan::relay {

// Lets SQL (EXECUTE, PREPARE, DEALLOCATE, pg_prepared_statements) meet the client's statements
// under their own names, by parsing copies on home, and follows what that SQL does to them.
class Aliases {
 public:
  explicit Aliases(NamedStatements& named) : named_(named) {}

  // Before the statement is bound or sent in a Query.
  void expose(pool::Backend& home, const Statement& statement);
  // Takes only the name, which works even in a failed transaction.
  void reserve(pool::Conversation& home, const std::string& name) { add(home, name, nullptr); }
  // Takes all back. True if that sent something.
  bool conceal(pool::Conversation& home);

  // What has been exposed has now been told to run.
  void on_execute() { running_ = std::exchange(bound_, false) || running_; }
  void on_command_complete(std::string_view tag);
  void on_drained() {
    if (std::exchange(running_, false)) commands_.clear();
  }
  // No portal is left that could still run.
  void on_idle() {
    bound_ = false;
    commands_.clear();
  }
  // SQL that may change the names is unanswered.
  [[nodiscard]] bool running() const { return running_; }

 private:
  // A PREPARE or DEALLOCATE.
  struct Command {
    sql::Lead lead;
    std::string name;
  };

  void add(pool::Conversation& home, const std::string& name, const Statement* statement);
  void expose_all(pool::Backend& home);

  NamedStatements& named_;
  absl::flat_hash_set<std::string> on_home_;
  std::list<Command> commands_;
  // Of SQL that may change the names. One statement can be bound while another runs.
  bool bound_ = false;
  bool running_ = false;
};

}  // namespace pgfan::relay
