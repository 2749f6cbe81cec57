#include "proxy/relay/prepared.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <algorithm>

#include "protocol/crypto.h"

namespace pgfan::relay {
namespace {

using pool::Answer;
using pool::Route;
using protocol::Target;

constexpr std::string_view kStandIn = "pgfan#0";

absl::string_view as_key(std::string_view name) {
  return {name.data(), name.size()};
}

void take_description(Statement& statement, const Answer& answer) {
  statement.types = answer.parameters;
  statement.result_type = protocol::result_type(answer.columns);
}

// A literal date was fixed when its statement was parsed, so another client's will not do.
bool is_shareable(const Statement& statement) {
  return statement.shape && !statement.marks.date_literal && !statement.marks.clock_literal;
}

pool::StatementKey shared_key(const Statement& statement) {
  const std::string identity = absl::StrCat(
      statement.dialect.standard_strings, statement.dialect.utf8, statement.text.size(), " ",
      statement.text, statement.types, statement.result_type.value_or(""));
  pool::StatementKey key{};
  std::memcpy(key.data(), protocol::sha256(identity).data(), sizeof key);
  return key;
}

protocol::Error changed_result_type() {
  // Drivers look at the routine to decide that preparing again will help.
  return protocol::Error::statement("0A000", "cached plan must not change result type")
      .set('F', "plancache.c")
      .set('R', "RevalidateCachedQuery");
}

// The server read the text as the session's settings were then.
void parse_again(pool::Conversation& home, std::string_view name, const Statement& statement,
                 pool::Then then) {
  protocol::Parameters then_in_force = {
      {"standard_conforming_strings", statement.dialect.standard_strings ? "on" : "off"}};
  if (statement.dialect.utf8) then_in_force["client_encoding"] = "UTF8";
  std::erase_if(then_in_force, [&](const auto& setting) {
    const auto now = home.reported().find(setting.first);
    return now == home.reported().end() || now->second == setting.second ||
           std::ranges::all_of(statement.text,
                               [](char byte) { return absl::ascii_isascii(byte) && byte != '\\'; });
  });
  const std::string set = "select pg_catalog.set_config($1, $2, true)";
  for (const auto& [setting, value] : then_in_force)
    home.run({set, {setting, value}}, Route::quiet);
  home.parse({name, statement.text, statement.types}, Route::quiet, std::move(then));
  for (const auto& [setting, value] : then_in_force) {
    home.run({set, {setting, home.reported().at(setting)}}, Route::quiet);
  }
}

void tidy(pool::Backend& home) {
  home.statements.follow(home.conversation);
  if (home.conversation.drained()) home.statements.close_discarded(home.conversation);
}

}  // namespace

void fail_home(pool::Conversation& home, Outbox& outbox, std::optional<protocol::Error> error) {
  // The name is for whoever reads the server's log.
  home.describe({Target::kPortal, "pgfan fails the transaction for the statement above"},
                Route::hidden, [&outbox, error = std::move(error)](const Answer& answer) {
                  if (error && answer.outcome == Answer::Outcome::failed) {
                    error->encode(outbox.buffer());
                  }
                });
}

const StatementPtr& PreparedStatements::find(std::string_view name) const {
  static const StatementPtr kNone;
  if (name.empty()) return unnamed_;
  if (last_found_ != nullptr && last_found_->first == name) return last_found_->second;
  const auto found = named_.find(as_key(name));
  if (found == named_.end()) return kNone;
  last_found_ = &*found;
  return found->second;
}

bool PreparedStatements::contains(std::string_view name) const {
  return named_.contains(as_key(name));
}

void PreparedStatements::put(std::string_view name, StatementPtr statement) {
  remove(name);
  bytes_ += statement ? statement->text.size() + sizeof(Statement) : 0;
  named_.emplace(name, std::move(statement));
}

void PreparedStatements::remove(std::string_view name) {
  last_found_ = nullptr;
  const auto entry = named_.extract(as_key(name));
  if (entry && entry.mapped()) bytes_ -= entry.mapped()->text.size() + sizeof(Statement);
}

bool PreparedStatements::is_settled(pool::Conversation& home) const {
  const bool unknown_outcome = changes_ > 0 && change_segment_ != home.segment();
  if (!(unknown_outcome || verifying_ || sql_pending_) || home.copying_in()) return true;
  home.flush();
  return false;
}

void PreparedStatements::begin_change(const pool::Conversation& home) {
  ++changes_;
  change_segment_ = home.segment();
}

pool::Then PreparedStatements::change_unnamed(const pool::Conversation& home,
                                              StatementPtr statement) {
  if (!statement && !unnamed_ && unnamed_changes_ == 0) return nullptr;
  ++unnamed_changes_;
  unnamed_segment_ = home.segment();
  unnamed_ = statement;
  return [this, statement = std::move(statement)](const Answer& answer) {
    // Text in the wrong encoding is refused before the old statement is dropped.
    const std::string_view code = answer.error.sqlstate();
    const bool undecodable = statement && !statement->shape && (code == "22021" || code == "22P05");
    if (answer.outcome != Answer::Outcome::skipped && !undecodable) {
      confirmed_unnamed_ = answer.ok() ? statement : nullptr;
      home_has_unnamed_ = true;
    }
    if (--unnamed_changes_ == 0) unnamed_ = confirmed_unnamed_;
  };
}

void PreparedStatements::define(std::string_view name, StatementPtr statement) {
  if (name.empty()) {
    unnamed_ = confirmed_unnamed_ = std::move(statement);
    home_has_unnamed_ = false;
    return;
  }
  give_key(*statement);
  put(name, std::move(statement));
}

bool PreparedStatements::parse(pool::Backend& home, const Message& message, std::string_view name,
                               StatementPtr statement, bool follows) {
  pool::Conversation& conversation = home.conversation;
  if (name.empty()) {
    conversation.send(message.bytes,
                      {.request = 'P', .then = change_unnamed(conversation, std::move(statement))});
    return true;
  }
  if (!is_settled(conversation)) return false;
  if (contains(name)) {
    // The server is left to refuse it, in its own words.
    if (find(name) && find(name)->key) alias(home, std::string(name), nullptr);
    conversation.send(message.bytes, {'P'});
    return true;
  }
  if (bytes_ > kMostBytes || !message.whole()) statement = nullptr;
  begin_change(conversation);
  put(name, statement);
  auto undo = [this, &home, own_name = std::string(name), statement](const Answer& answer) {
    if (!statement) --changes_;
    if (answer.ok()) return;
    remove(own_name);
    if (statement && statement->key) home.statements.forget(*statement->key);
  };
  if (statement && follows && !statement->marks.lists_prepared) {
    // Always parsed anew, so that errors and types are today's.
    tidy(home);
    give_key(*statement);
    name = home.statements.add(*statement->key, context_.host.now());
    conversation.parse({name, statement->text, statement->types}, Route::shown, std::move(undo));
  } else {
    conversation.send(message.bytes, {.request = 'P', .then = std::move(undo)});
  }
  if (!statement) return true;
  conversation.describe({Target::kStatement, name}, Route::quiet,
                        [this, &home, statement](const Answer& answer) {
                          --changes_;
                          if (!answer.ok()) return;
                          take_description(*statement, answer);
                          if (!statement->key || !is_shareable(*statement)) return;
                          const pool::StatementKey key = shared_key(*statement);
                          home.statements.rekey(*std::exchange(statement->key, key), key);
                        });
  return true;
}

bool PreparedStatements::close(pool::Backend& home, const Message& message, std::string_view name) {
  pool::Conversation& conversation = home.conversation;
  pool::Then then;
  if (name.empty()) {
    then = change_unnamed(conversation, nullptr);
  } else if (!is_settled(conversation)) {
    return false;
  } else if (contains(name)) {
    begin_change(conversation);
    then = [this, name = std::string(name), statement = find(name)](const Answer& answer) {
      --changes_;
      if (statement) closed_.erase(statement->serial);
      if (!answer.ok()) put(name, statement);
    };
    if (find(name)) closed_.emplace(find(name)->serial, name);
    remove(name);
  }
  // Closing a name that the server does not know is no error, so it goes as it is.
  conversation.send(message.bytes, {.request = 'C', .then = std::move(then)});
  return true;
}

bool PreparedStatements::locate(pool::Backend& home, std::string_view& name, bool doomed) {
  if (name.empty()) return locate_unnamed(home, doomed);
  if (!is_settled(home.conversation)) return false;
  const StatementPtr& statement = find(name);
  if (!statement || !statement->key) return true;
  home.statements.follow(home.conversation);
  if (const std::string* shared_name =
          home.statements.find(*statement->key, statement->parsed_at)) {
    name = *shared_name;
    return true;
  }
  if (!home.conversation.drained() && !home.conversation.copying_in()) {
    home.conversation.flush();
    return false;
  }
  if (!doomed) {
    install(home, statement);
    return false;
  }
  // A failed transaction parses only the empty statement, which then draws the same error.
  tidy(home);
  name = kStandIn;
  home.conversation.parse({name, "", statement->types}, Route::quiet);
  home.statements.discard(std::string(name));
  return true;
}

bool PreparedStatements::locate_unnamed(pool::Backend& home, bool doomed) {
  pool::Conversation& conversation = home.conversation;
  const bool parsed_just_now = unnamed_changes_ > 0 && unnamed_segment_ == conversation.segment();
  if (!verifying_ && (parsed_just_now || (unnamed_changes_ == 0 && home_has_unnamed_))) return true;
  if (verifying_ || !conversation.drained()) {
    conversation.flush();
    return conversation.copying_in();
  }
  const bool between_transactions = conversation.idle();
  // Whatever home has is another client's, or pgfan's.
  conversation.close({Target::kStatement, ""}, Route::quiet);
  if (!unnamed_) return true;
  if (doomed) {
    conversation.parse({"", "", unnamed_->types}, Route::quiet);
    return true;
  }
  parse_again(conversation, "", *unnamed_,
              [this](const Answer& answer) { home_has_unnamed_ = answer.ok(); });
  if (!unnamed_->result_type) return true;
  verify(home, "", unnamed_, between_transactions);
  return false;
}

void PreparedStatements::install(pool::Backend& home, const StatementPtr& statement) {
  const bool between_transactions = home.conversation.idle();
  tidy(home);
  const std::string& name = home.statements.add(*statement->key, context_.host.now());
  parse_again(home.conversation, name, *statement, [&home, statement](const Answer& answer) {
    if (!answer.ok()) home.statements.forget(*statement->key);
  });
  verify(home, name, statement, between_transactions);
}

// The client will decode rows by the description it got when it prepared the statement.
void PreparedStatements::verify(pool::Backend& home, std::string_view name,
                                const StatementPtr& statement, bool between_transactions) {
  verifying_ = true;
  home.conversation.describe({Target::kStatement, name}, Route::quiet,
                             [this, &home, statement, between_transactions](const Answer& answer) {
                               verifying_ = false;
                               if (!answer.ok()) return;
                               const std::string found = protocol::result_type(answer.columns);
                               if (statement->result_type.value_or(found) == found) {
                                 // Parsing took a snapshot, which the client's own transaction may
                                 // not want yet.
                                 if (between_transactions) home.conversation.sync(Route::hidden);
                                 return;
                               }
                               if (statement->key) {
                                 home.statements.evict(*statement->key);
                               } else {
                                 home_has_unnamed_ = false;
                               }
                               announce_parameters();
                               fail_home(home.conversation, outbox_, changed_result_type());
                               verifying_ = true;
                             });
  home.conversation.flush();
}

void PreparedStatements::announce_parameters() {
  const StatementPtr statement = std::exchange(describing_, nullptr);
  if (statement && statement->result_type)
    protocol::Writer(outbox_.buffer(), 't').bytes(statement->types);
}

pool::Then PreparedStatements::remember_description() {
  if (!unnamed_ || unnamed_->result_type) return nullptr;
  return [statement = unnamed_](const Answer& answer) {
    if (answer.ok()) take_description(*statement, answer);
  };
}

// With no statement, only the name is taken; that works even in a failed transaction.
void PreparedStatements::alias(pool::Backend& home, const std::string& name,
                               const Statement* statement) {
  pool::Conversation& conversation = home.conversation;
  const bool synced = conversation.synced();
  const Route route = synced ? Route::hidden : Route::quiet;
  conversation.close({Target::kStatement, name}, route);
  conversation.parse(statement != nullptr ? protocol::Parse{name, statement->text, statement->types}
                                          : protocol::Parse{name, ""},
                     route);
  // Or an error would make the server skip a Query behind it.
  if (synced && statement != nullptr) conversation.sync(Route::hidden);
  aliases_.insert(name);
}

bool PreparedStatements::may_expose(pool::Conversation& home, const Statement& statement) const {
  if (statement.marks.lists_prepared && !home.drained() && !home.copying_in()) {
    home.flush();
    return false;
  }
  return statement.prepared_name.empty() || is_settled(home);
}

void PreparedStatements::expose(pool::Backend& home, const Statement& statement) {
  using sql::Lead;
  const Lead lead = statement.lead;
  // DISCARD ALL and DEALLOCATE ALL are among the others.
  sql_bound_ = sql_bound_ || lead == Lead::other;
  if (statement.marks.lists_prepared) {
    const bool synced = home.conversation.synced();
    home.statements.evict_all();
    tidy(home);
    home.conversation.close_own_statements();
    if (synced && !home.conversation.synced()) home.conversation.sync(Route::hidden);
    for (const auto& [name, prepared] : named_) {
      if (prepared && prepared->key) alias(home, name, prepared.get());
    }
  }
  if (statement.prepared_name.empty()) return;
  const StatementPtr& subject = find(statement.prepared_name);
  if (subject && subject->key) {
    alias(home, statement.prepared_name, lead == Lead::execute ? subject.get() : nullptr);
  }
  if (lead != Lead::execute) {
    sql_commands_.push_back({lead, statement.prepared_name});
  }
  sql_bound_ = true;
}

void PreparedStatements::on_command_complete(std::string_view tag) {
  if (tag == "DISCARD ALL" || tag == "DEALLOCATE ALL") {
    last_found_ = nullptr;
    named_ = {};
    bytes_ = 0;
    aliases_.clear();
    return;
  }
  if (tag != "DEALLOCATE" && tag != "PREPARE") return;
  if (sql_commands_.empty()) {
    // From text that could not be read, so any name of its own may now stand for something else.
    last_found_ = nullptr;
    absl::erase_if(named_, [](const auto& entry) { return !entry.second || !entry.second->key; });
    return;
  }
  const SqlCommand command = std::move(sql_commands_.front());
  sql_commands_.pop_front();
  aliases_.erase(command.name);
  command.lead == sql::Lead::prepare ? put(command.name, nullptr) : remove(command.name);
}

void PreparedStatements::on_drained() {
  verifying_ = false;
  describing_.reset();
  if (std::exchange(sql_pending_, false)) sql_commands_.clear();
}

bool PreparedStatements::conceal(pool::Backend& home) {
  if (aliases_.empty()) return false;
  for (const std::string& name : std::exchange(aliases_, {})) {
    // The name may since have been closed, and taken by a statement that lives under it.
    if (contains(name) && !(find(name) && find(name)->key)) continue;
    home.conversation.close({Target::kStatement, name}, Route::hidden);
  }
  return !home.conversation.synced();
}

void PreparedStatements::translate(uint32_t serial, protocol::Error& error) const {
  std::string message(error.message());
  const size_t begin = message.find(pool::kOwnPrefix);
  if (begin == std::string::npos) return;
  const size_t end = message.find_first_not_of("0123456789abcdef", begin + pool::kOwnPrefix.size());
  std::string own_name;
  for (const auto& [name, statement] : named_) {
    if (statement && statement->serial == serial) own_name = name;
  }
  if (closed_.contains(serial)) own_name = closed_.at(serial);
  if (!own_name.empty()) error.set('M', message.replace(begin, end - begin, own_name));
}

}  // namespace pgfan::relay
