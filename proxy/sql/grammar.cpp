#include "proxy/sql/grammar.h"

#include <pg_query.h>

#include <vector>

#include "proxy/sql/analysis.h"
#include "proxy/sql/lexer.h"
#include "proxy/sql/uses.h"

namespace pgfan::sql {
namespace {

constexpr size_t kMaxSplitText = size_t{1} << 20U;
constexpr size_t kMaxTreeTokens = 2 * kMaxParsedText;
// Each costs another parse.
constexpr size_t kMaxAddedAliases = 8;

// The library has the grammar of PostgreSQL 15. These are syntax errors on some other version.
bool depends_on_version(const Token& token, const Token& next) {
  if (token.is("system_user")) return true;
  if (token.is("merge")) return next.is("into");
  return next.is('(') &&
         token.is_any({"json", "json_array", "json_arrayagg", "json_exists", "json_objectagg",
                       "json_query", "json_scalar", "json_serialize", "json_table", "json_value",
                       "merge_action"});
}

// The library's lexer can match a whole run of operator characters for each "+" or "/*" in it. A
// megabyte of them would hold up the verdicts of all clients for minutes.
bool lexes_quickly(std::string_view text) {
  constexpr size_t kMaxRereading = size_t{1} << 21U;
  size_t run = 0;
  size_t reread = 0;
  for (const char c : text) {
    const bool in_run =
        !is_word_byte(c) && std::string_view("~!@#^&|`?+-*/%<>=").find(c) != std::string_view::npos;
    reread += in_run ? run : 0;
    run = in_run ? run + 1 : 0;
  }
  return reread <= kMaxRereading;
}

// Where the subquery ends, if the error is that it has no alias.
std::optional<size_t> alias_place(std::string_view text, const PgQueryError& error) {
  if (!std::string_view(error.message).ends_with("in FROM must have an alias")) return std::nullopt;
  // The error points at the opening bracket, and counts characters from 1.
  Lexer lexer(skip_characters(text, static_cast<size_t>(error.cursorpos) - 1));
  int depth = 0;
  for (Token token = lexer.next(); !token.is_last(); token = lexer.next()) {
    depth += static_cast<int>(token.is('(')) - static_cast<int>(token.is(')'));
    if (depth == 0)
      return token.is(')') ? std::optional<size_t>(token.end() - text.data()) : std::nullopt;
  }
  return std::nullopt;
}

}  // namespace

bool fits_parser(std::string_view text) {
  if (text.size() > kMaxParsedText || !lexes_quickly(text)) return false;
  // The tree of SET (a, b) = source repeats the source for each column, and that can nest.
  struct Level {
    size_t base_copies = 1;
    size_t copies = 1;
    size_t elements = 1;
    bool in_set_clause = false;
  };
  std::vector<Level> levels(1);
  size_t tokens = 0;
  Lexer lexer(text);
  Token previous;
  Token token = lexer.next();
  for (; !token.is_last(); previous = token, token = lexer.next()) {
    Level& level = levels.back();
    tokens += level.copies * (1 + (token.text.size() / 64));
    if (tokens > kMaxTreeTokens) return false;
    if (token.is_any({"set", "where"}) && !previous.is('.')) {
      level.in_set_clause = token.is("set");
    } else if (token.is(',') || token.is(';')) {
      level.copies = level.base_copies;
      ++level.elements;
    } else if (token.is('(') || token.is('[')) {
      levels.push_back({.base_copies = level.copies, .copies = level.copies});
    } else if ((token.is(')') || token.is(']')) && levels.size() > 1) {
      const size_t columns = level.elements;
      levels.pop_back();
      if (levels.back().in_set_clause && lexer.peek().is('=')) levels.back().copies *= columns;
    }
  }
  return token.kind == TokenKind::end;
}

std::optional<Parsed> parse_to_json(std::string_view text) {
  Parsed parsed{std::string(text), {}};
  for (size_t aliases = 0; aliases <= kMaxAddedAliases; ++aliases) {
    const PgQueryParseResult result = pg_query_parse(parsed.text.c_str());
    const bool parses = result.error == nullptr;
    if (parses) parsed.json = result.parse_tree;
    const std::optional<size_t> place =
        parses ? std::nullopt : alias_place(parsed.text, *result.error);
    pg_query_free_parse_result(result);
    if (parses) return parsed;
    if (!place) break;
    parsed.text.insert(*place, " unnamed_subquery ");
  }
  return std::nullopt;
}

bool parses_as(std::string_view text, size_t statements) {
  if (text.size() > kMaxSplitText || !is_readable(text, true) || !lexes_quickly(text)) return false;
  Lexer lexer(text);
  Token previous;
  for (Token token = lexer.next(); token.kind != TokenKind::end; token = lexer.next()) {
    if (token.kind == TokenKind::unsure || depends_on_version(previous, token)) return false;
    previous = token;
  }
  if (depends_on_version(previous, {})) return false;

  const PgQuerySplitResult result = pg_query_split_with_parser(std::string(text).c_str());
  const bool parses = result.error == nullptr && static_cast<size_t>(result.n_stmts) == statements;
  pg_query_free_split_result(result);
  return parses;
}

}  // namespace pgfan::sql
