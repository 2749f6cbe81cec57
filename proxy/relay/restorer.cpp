#include "proxy/relay/restorer.h"

#include "proxy/relay/failure.h"

namespace pgfan::relay {
namespace {

using pool::Route;

protocol::Error changed_result_type() {
  // Drivers look at the routine to decide that preparing again will help.
  return protocol::Error::statement("0A000", "cached plan must not change result type")
      .set('F', "plancache.c")
      .set('R', "RevalidateCachedQuery");
}

}  // namespace

// The server read the text as the session's settings were then.
void Restorer::parse(pool::Conversation& home, std::string_view name, const Statement& statement,
                     pool::Then then) {
  protocol::Parameters then_in_force = {
      {"standard_conforming_strings", statement.dialect.standard_strings ? "on" : "off"}};
  if (statement.dialect.utf8) then_in_force["client_encoding"] = "UTF8";
  std::erase_if(then_in_force, [&](const auto& setting) {
    const auto now = home.reported().find(setting.first);
    return now == home.reported().end() || now->second == setting.second ||
           !statement.depends_on_dialect();
  });
  const std::string set = "select pg_catalog.set_config($1, $2, true)";
  for (const auto& [setting, value] : then_in_force) {
    home.run({set, {setting, value}}, Route::quiet);
  }
  home.parse({name, statement.text, statement.types}, Route::quiet, std::move(then));
  for (const auto& [setting, value] : then_in_force) {
    home.run({set, {setting, home.reported().at(setting)}}, Route::quiet);
  }
}

// The client will decode rows by the description it got when it prepared the statement.
void Restorer::verify(pool::Conversation& home, std::string_view name,
                      const StatementPtr& statement, bool was_idle,
                      std::function<void()> on_changed) {
  verifying_ = true;
  auto compare = [this, &home, statement, was_idle,
                  on_changed = std::move(on_changed)](const pool::Answer& answer) {
    const std::string found = protocol::result_type(answer.columns);
    // The server lets the result of an EXECUTE or a FETCH change.
    if (answer.ok() && statement->is_plannable() &&
        statement->result_type.value_or(found) != found) {
      on_changed();
      announce_parameters();
      return fail_home(home, outbox_, changed_result_type());
    }
    verifying_ = false;
    // Parsing took a snapshot, which the client's own transaction may not want yet.
    if (answer.ok() && was_idle) home.sync(Route::hidden);
  };
  home.describe({protocol::Target::kStatement, name}, Route::quiet, std::move(compare));
  home.flush();
}

void Restorer::announce_parameters() {
  const StatementPtr statement = std::exchange(describing_, nullptr);
  if (statement && statement->result_type) {
    protocol::Writer(outbox_.buffer(), 't').bytes(statement->types);
  }
}

}  // namespace pgfan::relay
