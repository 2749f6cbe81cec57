#include "proxy/relay/prepared.h"

#include <absl/strings/str_cat.h>

#include "protocol/crypto.h"

namespace pgfan::relay {
namespace {

using pool::Answer;
using pool::Route;
using protocol::Target;

constexpr std::string_view kStandIn = "pgfan#0";

// A literal date was fixed when its statement was parsed, so another client's will not do.
bool is_shareable(const Statement& statement) {
  return statement.shape && !statement.misread && !statement.marks.date_literal &&
         !statement.marks.clock_literal &&
         (statement.is_plannable() || !statement.depends_on_dialect());
}

// The server reports a change of the dialect only at the next Sync. The Parse has taken a snapshot,
// so one more statement changes nothing.
void learn_dialect(pool::Conversation& home, const StatementPtr& statement) {
  home.run({"select pg_catalog.current_setting('standard_conforming_strings'),"
            " pg_catalog.current_setting('client_encoding')"},
           Route::quiet, [statement](const Answer& answer) {
             if (!answer.ok() || answer.rows.empty()) return;
             const protocol::Row& row = answer.rows.front();
             const sql::Dialect found{row.at(0) == "on",
                                      statement->dialect.utf8 && row.at(1) == "UTF8"};
             statement->misread = std::exchange(statement->dialect, found) != found;
           });
}

pool::StatementKey shared_key(const Statement& statement) {
  const std::string identity = absl::StrCat(
      statement.dialect.standard_strings, statement.dialect.utf8, statement.text.size(), " ",
      statement.text, statement.types, statement.result_type.value_or(""));
  pool::StatementKey key{};
  std::memcpy(key.data(), protocol::sha256(identity).data(), sizeof key);
  return key;
}

}  // namespace

bool PreparedStatements::is_settled(pool::Conversation& home) const {
  const bool unknown_outcome = changes_ > 0 && changed_in_ != home.segment();
  if (!(unknown_outcome || restorer.verifying() || aliases.running()) || home.copying_in()) {
    return true;
  }
  home.flush();
  return false;
}

void PreparedStatements::begin_change(const pool::Conversation& home) {
  ++changes_;
  changed_in_ = home.segment();
}

void PreparedStatements::give_key(Statement& statement) {
  statement.key = {context_.client, ++keys_};
  statement.parsed_at = context_.host.now();
  statement.serial = static_cast<uint32_t>(keys_) | (1U << 31U);
}

void PreparedStatements::define(std::string_view name, StatementPtr statement) {
  if (name.empty()) return unnamed.define(std::move(statement));
  give_key(*statement);
  named.put(name, statement);
}

bool PreparedStatements::parse(pool::Backend& home, const Message& message, std::string_view name,
                               StatementPtr statement) {
  pool::Conversation& conversation = home.conversation;
  if (name.empty()) {
    if (!statement) {
      statement = std::make_shared<Statement>();
      statement->text_unknown = true;
    }
    conversation.send(message.bytes,
                      {.request = 'P', .then = unnamed.change(conversation, std::move(statement))});
    return true;
  }
  if (!is_settled(conversation)) return false;
  if (named.contains(name)) {
    // The server is left to refuse it, in its own words.
    if (named.is_renamed(name)) aliases.reserve(conversation, std::string(name));
    conversation.send(message.bytes, {'P'});
  } else {
    add(home, message, name, named.full() ? nullptr : statement);
  }
  return true;
}

void PreparedStatements::add(pool::Backend& home, const Message& message, std::string_view name,
                             const StatementPtr& statement) {
  pool::Conversation& conversation = home.conversation;
  const bool all_reported = conversation.drained() && conversation.synced();
  begin_change(conversation);
  named.put(name, statement);
  auto undo = [this, &home, own_name = std::string(name), statement](const Answer& answer) {
    if (!statement) --changes_;
    if (answer.ok()) return;
    named.remove(own_name);
    if (statement && statement->key) home.statements.forget(*statement->key);
  };
  if (statement && context_.pools_transactions() && !statement->marks.lists_prepared) {
    // Always parsed anew, so that errors and types are today's.
    home.statements.tidy(conversation);
    give_key(*statement);
    name = home.statements.add(*statement->key, context_.host.now());
    conversation.parse({name, statement->text, statement->types}, Route::shown, std::move(undo));
  } else {
    conversation.send(message.bytes, {.request = 'P', .then = std::move(undo)});
  }
  if (!statement) return;
  if (statement->shape)
    statement->parsed_under = context_.database.shapes.verdict(*statement->shape);
  if (!all_reported && statement->is_plannable() && statement->depends_on_dialect()) {
    learn_dialect(conversation, statement);
  }
  conversation.describe({Target::kStatement, name}, Route::quiet,
                        [this, &home, statement](const Answer& answer) {
                          --changes_;
                          if (!answer.ok()) return;
                          statement->take_description(answer);
                          if (!statement->key || !is_shareable(*statement)) return;
                          const pool::StatementKey key = shared_key(*statement);
                          home.statements.rekey(*std::exchange(statement->key, key), key);
                        });
}

bool PreparedStatements::close(pool::Conversation& home, const Message& message,
                               std::string_view name) {
  pool::Then then;
  if (name.empty()) {
    then = unnamed.change(home, nullptr);
  } else if (!is_settled(home)) {
    return false;
  } else if (named.contains(name)) {
    begin_change(home);
    then = [this, settle = named.close(name)](Answer& answer) {
      --changes_;
      settle(answer);
    };
  }
  // Closing a name that the server does not know is no error, so it goes as it is.
  home.send(message.bytes, {.request = 'C', .then = std::move(then)});
  return true;
}

bool PreparedStatements::locate(pool::Backend& home, std::string_view& name, bool doomed) {
  pool::Conversation& conversation = home.conversation;
  if (name.empty()) return locate_unnamed(conversation, doomed);
  if (!is_settled(conversation)) return false;
  const StatementPtr& statement = named.find(name);
  if (!statement || !statement->key) return true;
  home.statements.follow(conversation);
  if (const std::string* shared = home.statements.find(*statement->key, statement->parsed_at)) {
    name = *shared;
    return true;
  }
  if (!conversation.drain_unless_copying()) return false;
  if (!doomed) {
    restore(home, statement);
    return false;
  }
  // A failed transaction parses only the empty statement, which then draws the same error.
  home.statements.tidy(conversation);
  name = kStandIn;
  conversation.parse({name, "", statement->types}, Route::quiet);
  home.statements.discard(std::string(name));
  return true;
}

bool PreparedStatements::locate_unnamed(pool::Conversation& home, bool doomed) {
  if (!restorer.verifying() && unnamed.is_on(home)) return true;
  if (restorer.verifying() || !home.drained()) {
    home.flush();
    return home.copying_in();
  }
  const bool was_idle = home.idle();
  // Whatever home has is another client's, or pgfan's.
  home.close({Target::kStatement, ""}, Route::quiet);
  const StatementPtr& statement = unnamed.assumed();
  if (!statement || statement->text_unknown) return true;
  if (doomed) {
    home.parse({"", "", statement->types}, Route::quiet);
    return true;
  }
  Restorer::parse(home, "", *statement,
                  [this](const Answer& answer) { unnamed.set_on_home(answer.ok()); });
  if (!statement->result_type) return true;
  restorer.verify(home, "", statement, was_idle, [this] { unnamed.set_on_home(false); });
  return false;
}

void PreparedStatements::restore(pool::Backend& home, const StatementPtr& statement) {
  const bool was_idle = home.conversation.idle();
  home.statements.tidy(home.conversation);
  const std::string& name = home.statements.add(*statement->key, context_.host.now());
  Restorer::parse(home.conversation, name, *statement, [&home, statement](const Answer& answer) {
    if (!answer.ok()) home.statements.forget(*statement->key);
  });
  restorer.verify(home.conversation, name, statement, was_idle,
                  [&home, statement] { home.statements.evict(*statement->key); });
}

// That is what any invalidation does, and the server may have one at any time.
void PreparedStatements::look_up_again(pool::Conversation& home) {
  home.run({"discard plans"}, Route::quiet);
  for (const auto& [name, statement] : named.all()) {
    if (statement && statement->shape)
      statement->parsed_under = context_.database.shapes.verdict(*statement->shape);
  }
}

bool PreparedStatements::may_expose(pool::Conversation& home, const Statement& statement) const {
  // An alias may come with a Sync, which must not end the skipping after an error.
  const bool needs_alias =
      statement.marks.lists_prepared ||
      (!statement.prepared_name.empty() && named.is_renamed(statement.prepared_name));
  if (needs_alias && !home.drain_unless_copying()) return false;
  return statement.prepared_name.empty() || is_settled(home);
}

}  // namespace pgfan::relay
