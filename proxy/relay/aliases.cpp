#include "proxy/relay/aliases.h"

namespace pgfan::relay {

using pool::Route;
using protocol::Target;
using sql::Lead;

void Aliases::add(pool::Conversation& home, const std::string& name, const Statement* statement) {
  const bool synced = home.synced();
  const Route route = synced ? Route::hidden : Route::quiet;
  home.close({Target::kStatement, name}, route);
  home.parse(statement != nullptr ? protocol::Parse{name, statement->text, statement->types}
                                  : protocol::Parse{name, ""},
             route);
  // Or an error would make the server skip a Query behind it.
  if (synced && statement != nullptr) home.sync(Route::hidden);
  on_home_.insert(name);
}

void Aliases::expose_all(pool::Backend& home) {
  pool::Conversation& conversation = home.conversation;
  const bool synced = conversation.synced();
  home.statements.evict_all();
  home.statements.tidy(conversation);
  conversation.close_own_statements();
  if (synced && !conversation.synced()) conversation.sync(Route::hidden);
  for (const auto& [name, statement] : named_.all()) {
    if (statement && statement->key) add(conversation, name, statement.get());
  }
}

void Aliases::expose(pool::Backend& home, const Statement& statement) {
  const Lead lead = statement.lead;
  const std::string& name = statement.prepared_name;
  // DISCARD ALL and DEALLOCATE ALL are among the others.
  bound_ = bound_ || lead == Lead::other || !name.empty();
  if (statement.marks.lists_prepared) expose_all(home);
  if (name.empty()) return;
  if (named_.is_renamed(name)) {
    add(home.conversation, name, lead == Lead::execute ? named_.find(name).get() : nullptr);
  }
  if (lead != Lead::execute) commands_.push_back({lead, name});
}

void Aliases::on_command_complete(std::string_view tag) {
  if (tag == "DISCARD ALL" || tag == "DEALLOCATE ALL") {
    named_.clear();
    on_home_.clear();
    return;
  }
  if (tag != "DEALLOCATE" && tag != "PREPARE") return;
  // From text that could not be read, so any name of its own may now stand for something else.
  if (commands_.empty()) return named_.keep_only_renamed();
  const Command command = std::move(commands_.front());
  commands_.pop_front();
  on_home_.erase(command.name);
  command.lead == Lead::prepare ? named_.put(command.name, nullptr) : named_.remove(command.name);
}

bool Aliases::conceal(pool::Conversation& home) {
  if (on_home_.empty()) return false;
  for (const std::string& name : std::exchange(on_home_, {})) {
    // The name may since have been closed, and taken by a statement that lives under it.
    if (named_.contains(name) && !named_.is_renamed(name)) continue;
    home.close({Target::kStatement, name}, Route::hidden);
  }
  return !home.synced();
}

}  // namespace pgfan::relay
