#include "proxy/sql/lead.h"

#include "proxy/sql/literals.h"

namespace pgfan::sql {
namespace {

bool ends_statement(const Token& token) {
  return token.is_last() || token.is(';');
}

std::string read_setting_name(Lexer& rest) {
  std::string name;
  while (rest.peek().is_name()) {
    name += lowered(rest.next().name());
    if (!rest.peek().is('.')) break;
    name += rest.next().text;
  }
  return name;
}

// Whether a SET of this acts otherwise in a pipeline, or changes how the text after it is read.
bool is_tied_to_query(std::string_view name) {
  return name.starts_with("transaction") ||
         is_one_of(name, {"", "constraints", "characteristics", "names", "client_encoding",
                          "standard_conforming_strings", "backslash_quote", "escape_string_warning",
                          "statement_timeout"});
}

Lead read_set(Lexer rest, Scanned& statement) {
  const Token scope = rest.peek();
  std::string name = read_setting_name(rest);
  const bool scoped = scope.is_any({"local", "session"}) && !is_custom_setting(name);
  if (scoped) name = read_setting_name(rest);
  if (name == "session") name = read_setting_name(rest);
  if (is_custom_setting(name)) statement.settings_named.push_back(name);
  return (scoped && scope.is("local")) || is_tied_to_query(name) ? Lead::other : Lead::set;
}

Lead read_name(Lead lead, const Token& name, Scanned& statement) {
  if (!name.is_name()) return Lead::other;
  statement.prepared_name = name.name();
  return lead;
}

// CREATE TABLE ... AS EXECUTE name
Lead read_create(Lexer rest, Scanned& statement) {
  Token token = rest.next();
  while (token.is_any({"global", "local", "temp", "temporary", "unlogged"})) token = rest.next();
  if (!token.is("table")) return Lead::other;
  for (int depth = 0; !ends_statement(token); token = rest.next()) {
    depth += static_cast<int>(token.is('(')) - static_cast<int>(token.is(')'));
    if (depth == 0 && token.is("as")) {
      if (!rest.next().is("execute")) break;
      return read_name(Lead::execute, rest.next(), statement);
    }
  }
  return Lead::other;
}

Lead read_explain(Lexer rest, Scanned& statement) {
  Token token = rest.next();
  if (token.is('(')) {
    while (!token.is(')')) {
      if (ends_statement(token)) return Lead::other;
      token = rest.next();
    }
    token = rest.next();
  }
  while (token.is_any({"analyze", "analyse", "verbose"})) token = rest.next();
  if (token.is("create")) return read_create(rest, statement);
  return token.is("execute") ? read_name(Lead::execute, rest.next(), statement) : Lead::other;
}

Lead read_deallocate(Lexer rest, Scanned& statement) {
  Token name = rest.next();
  if (name.is("prepare") && rest.peek().is_name()) name = rest.next();
  if (name.is("all") || !ends_statement(rest.peek())) return Lead::other;
  return read_name(Lead::deallocate, name, statement);
}

Lead lead_of(const Token& first, Lexer rest, Scanned& statement) {
  if (first.is("select") || first.is('(') || first.is_any({"with", "values", "table"})) {
    return Lead::query;
  }
  if (first.is_any({"insert", "update", "delete", "merge"})) return Lead::modify;
  if (first.is_any({"begin", "start"})) return Lead::begin;
  if (first.is_any({"commit", "rollback"})) {
    return rest.peek().is("prepared") ? Lead::other : Lead::transaction_end;
  }
  if (first.is_any({"end", "abort", "savepoint", "release"})) return Lead::transaction_end;
  if (first.is("set")) return read_set(rest, statement);
  if (first.is("reset")) {
    read_set(rest, statement);
    return Lead::other;
  }
  if (first.is("prepare")) {
    const Token name = rest.next();
    // PREPARE TRANSACTION 'id'
    if (rest.peek().kind == TokenKind::string) return Lead::other;
    return read_name(Lead::prepare, name, statement);
  }
  if (first.is("execute")) return read_name(Lead::execute, rest.next(), statement);
  if (first.is("deallocate")) return read_deallocate(rest, statement);
  if (first.is("explain")) return read_explain(rest, statement);
  if (first.is("create")) return read_create(rest, statement);
  return first.is("copy") ? Lead::copy : Lead::other;
}

}  // namespace

void read_lead(const Token& first, Lexer rest, Scanned& statement) {
  statement.lead = lead_of(first, rest, statement);
}

}  // namespace pgfan::sql
