// Finds the SQL in a PL/pgSQL body and hands each piece to read_sql(). Control flow does not
// matter, so blocks are read as a flat list. libpg_query's own PL/pgSQL parser refuses bodies whose
// variables it cannot resolve without a catalog.
#include <set>
#include <span>

#include "proxy/sql/lexer.h"
#include "proxy/sql/unread.h"
#include "proxy/sql/uses.h"

namespace pgfan::sql {
namespace {

using Tokens = std::span<const Token>;

const Token& front(Tokens tokens, size_t offset = 0) {
  static constexpr Token kEnd;
  return offset < tokens.size() ? tokens[offset] : kEnd;
}

void drop(Tokens& tokens, size_t count = 1) {
  tokens = tokens.subspan(std::min(count, tokens.size()));
}

bool accept(Tokens& tokens, std::initializer_list<std::string_view> keywords) {
  if (!front(tokens).is_any(keywords)) return false;
  drop(tokens);
  return true;
}

// Takes what comes before the first match outside brackets, and drops the match.
template <typename Predicate>
Tokens take_until(Tokens& tokens, Predicate matches) {
  size_t count = 0;
  for (int depth = 0; count < tokens.size(); ++count) {
    const Token& token = tokens[count];
    if (depth == 0 && matches(token)) break;
    if (token.is('(') || token.is('[')) ++depth;
    if (token.is(')') || token.is(']')) --depth;
  }
  const Tokens taken = tokens.first(count);
  drop(tokens, count + 1);
  return taken;
}

Tokens take_to_symbol(Tokens& tokens, char symbol) {
  return take_until(tokens, [symbol](const Token& token) { return token.is(symbol); });
}

Tokens take_to_word(Tokens& tokens, std::initializer_list<std::string_view> keywords) {
  return take_until(tokens, [keywords](const Token& token) { return token.is_any(keywords); });
}

std::string text_of(Tokens tokens) {
  return tokens.empty() ? "" : std::string(tokens.front().begin(), tokens.back().end());
}

// Takes a variable, with its fields and subscripts.
Tokens take_target(Tokens& tokens) {
  const Tokens start = tokens;
  drop(tokens);
  while (true) {
    if (front(tokens).is('.')) {
      drop(tokens, 2);
    } else if (front(tokens).is('[')) {
      drop(tokens);
      take_to_symbol(tokens, ']');
    } else {
      return start.first(start.size() - tokens.size());
    }
  }
}

bool accept_assignment(Tokens& tokens) {
  const size_t colon = front(tokens).is(':') ? 1 : 0;
  if (!front(tokens, colon).is('=')) return false;
  drop(tokens, colon + 1);
  return true;
}

// This and the next: whether a handler for it catches a lock timeout (55P03) or a cancel (57014).
bool is_timeout_condition(const Token& name) {
  return name.is_name() &&
         is_one_of(name.name(), {"others", "lock_not_available", "object_not_in_prerequisite_state",
                                 "query_canceled", "operator_intervention"});
}

bool is_timeout_code(const Token& code) {
  std::string scratch;
  // A code that ends in 000 stands for its class, and 00000 for OTHERS.
  return is_one_of(code.value(scratch), {"55P03", "55000", "57014", "57000", "00000"});
}

class BodyReader {
 public:
  BodyReader(Tokens tokens, Uses& uses) : rest_(tokens), uses_(uses) {}

  void read() {
    while (!rest_.empty()) {
      if (!read_assignment() && !read_structure()) read_statement(take_to_symbol(rest_, ';'));
    }
  }

 private:
  void expression(Tokens tokens) {
    if (!tokens.empty()) read_sql("SELECT " + text_of(tokens), uses_);
  }

  void query(Tokens tokens) {
    if (front(tokens).is("execute")) {
      uses_.give_up(Reason::dynamic_sql,
                    "runs dynamic SQL; list it in fanout.safe_functions if it only reads");
      return;
    }
    std::string sql;
    const Token* previous = &front({});
    while (!tokens.empty()) {
      const Token& token = tokens.front();
      drop(tokens);
      if (token.is("into") && !previous->is_any({"insert", "merge"})) {
        accept(tokens, {"strict"});
        for (take_target(tokens); front(tokens).is(','); take_target(tokens)) drop(tokens);
        continue;
      }
      if (token.spaced) sql += ' ';
      sql += token.text;
      previous = &token;
    }
    read_sql(sql, uses_);
  }

  bool read_assignment() {
    Tokens rest = rest_;
    if (!front(rest).is_name() && front(rest).kind != TokenKind::parameter) return false;
    const Tokens target = take_target(rest);
    if (!accept_assignment(rest)) return false;
    if (target.back().is(']') || target.size() > 3) expression(target);
    expression(take_to_symbol(rest, ';'));
    rest_ = rest;
    return true;
  }

  // The parts that do not end in a semicolon.
  bool read_structure() {
    if (front(rest_).is('<')) {
      drop(rest_, 5);  // <<label>>
    } else if (front(rest_).is('#')) {
      drop(rest_, 3);  // #option value
    } else if (accept(rest_, {"declare"})) {
      while (!rest_.empty() && !accept(rest_, {"begin"})) {
        if (!accept(rest_, {"declare"})) read_declaration(take_to_symbol(rest_, ';'));
      }
    } else if (accept(rest_, {"if", "elsif", "elseif"})) {
      expression(take_to_word(rest_, {"then"}));
    } else if (accept(rest_, {"case"})) {
      const Tokens compared = take_to_word(rest_, {"when"});
      if (!compared.empty()) uses_.operators.push_back({"="});
      expression(compared);
      expression(take_to_word(rest_, {"then"}));
    } else if (accept(rest_, {"when"})) {
      read_condition(take_to_word(rest_, {"then"}));
    } else if (accept(rest_, {"while"})) {
      expression(take_to_word(rest_, {"loop"}));
    } else if (accept(rest_, {"for", "foreach"})) {
      take_to_word(rest_, {"in"});
      read_loop_source(take_to_word(rest_, {"loop"}));
    } else {
      return accept(rest_, {"begin", "else", "loop", "exception"});
    }
    return true;
  }

  // Of a CASE arm or of an exception handler.
  void read_condition(Tokens tokens) {
    bool names_code = false;
    for (size_t i = 0; i < tokens.size(); ++i) {
      const Token& next = front(tokens, i + 1);
      const bool is_code = tokens[i].is("sqlstate") && next.kind == TokenKind::string;
      names_code = names_code || is_code;
      if (is_code ? is_timeout_code(next) : is_timeout_condition(tokens[i])) {
        uses_.catches_timeouts = true;
      }
    }
    if (!names_code) expression(tokens);
  }

  void read_loop_source(Tokens tokens) {
    if (accept(tokens, {"array"})) return expression(tokens);
    if (front(tokens).is_name() && bound_.contains(front(tokens).name())) {
      return read_cursor_arguments(tokens.subspan(1));
    }
    Tokens upper = tokens;
    Tokens lower = take_until(upper, [](const Token& token) { return token.text == ".."; });
    if (upper.empty()) return query(tokens);
    accept(lower, {"reverse"});
    expression(lower);
    expression(take_to_word(upper, {"by"}));
    expression(upper);
  }

  void read_cursor_arguments(Tokens tokens) {
    if (tokens.empty()) return;
    // Named arguments have the syntax of a call's.
    read_sql("SELECT pg_catalog.num_nulls" + text_of(tokens), uses_);
  }

  void read_declaration(Tokens tokens) {
    const std::string name = front(tokens).name();
    drop(tokens);
    if (accept(tokens, {"alias"})) return;
    while (accept(tokens, {"constant", "no", "scroll"})) {
    }
    if (accept(tokens, {"cursor"})) {
      bound_.insert(name);
      Tokens parameters = take_to_word(tokens, {"for", "is"});
      drop(parameters);
      parameters = take_to_symbol(parameters, ')');
      while (!parameters.empty()) {
        drop(parameters);
        read_type(take_to_symbol(parameters, ','));
      }
      return query(tokens);
    }
    Tokens head = take_until(tokens, [](const Token& t) { return t.is('=') || t.is("default"); });
    read_type(take_until(head, [](const Token& token) {
      return token.is(':') || token.is_any({"not", "collate"});
    }));
    expression(tokens);
  }

  void read_type(Tokens tokens) {
    Tokens suffix = tokens;
    const Tokens model = take_to_symbol(suffix, '%');
    if (suffix.empty()) return read_sql("SELECT NULL::" + text_of(tokens), uses_);
    // %TYPE or %ROWTYPE. A table's row type leads to the types of all its columns.
    for (const Token& part : model) {
      if (!part.is_name()) continue;
      if (part.name().starts_with("pg_temp")) uses_.add_temporary_name();
      uses_.types.push_back({{part.name()}, TypeRole::named, true});
      uses_.open_names.push_back(part.name());
    }
  }

  void read_statement(Tokens tokens) {
    if (tokens.empty() || accept(tokens, {"end", "null", "get"})) return;
    if (accept(tokens, {"perform", "assert"})) return expression(tokens);
    if (accept(tokens, {"raise"})) return read_raise(tokens);
    if (accept(tokens, {"return"})) {
      if (accept(tokens, {"query"})) return query(tokens);
      accept(tokens, {"next"});
      return expression(tokens);
    }
    if (accept(tokens, {"exit", "continue"})) {
      take_to_word(tokens, {"when"});
      return expression(tokens);
    }
    if (tokens.front().is_any({"open", "fetch", "move", "close"})) return read_cursor_use(tokens);
    query(tokens);
  }

  void read_raise(Tokens options) {
    Tokens arguments = take_to_word(options, {"using"});
    take_to_symbol(arguments, ',');
    expression(arguments);
    while (!options.empty()) {
      take_to_symbol(options, '=');
      expression(take_to_symbol(options, ','));
    }
  }

  void read_cursor_use(Tokens tokens) {
    uses_.obstruct(Reason::cursor, "works with a cursor, which belongs to one connection");
    if (!accept(tokens, {"open"})) {
      // The count of a FETCH or MOVE may be any expression.
      if (std::ranges::any_of(tokens, [](const Token& token) { return token.is('('); })) {
        uses_.effects.opaque = true;
      }
      const Tokens head = take_to_word(tokens, {"into"});
      if (!opened_.contains(head.back().name())) uses_.effects.reads_session = true;
      return;
    }
    opened_.insert(front(tokens).name());
    take_target(tokens);
    if (tokens.empty() || tokens.front().is('(')) return read_cursor_arguments(tokens);
    take_to_word(tokens, {"for"});
    query(tokens);
  }

  Tokens rest_;
  Uses& uses_;
  // Cursor variables: those declared with a query, and those that the body has opened so far.
  std::set<std::string> bound_;
  std::set<std::string> opened_;
};

void read_body(std::string_view body, Uses& uses) {
  if (body.size() > kMaxParsedText) return uses.give_up(Reason::unparsed, "is too long to analyse");
  std::vector<Token> tokens;
  Lexer lexer(body);
  Token token = lexer.next();
  for (; !token.is_last(); token = lexer.next()) tokens.push_back(token);
  if (token.kind != TokenKind::end) {
    return uses.give_up(Reason::unparsed, "has text that pgfan cannot read");
  }
  doubt_backslashes(body, uses);
  BodyReader(tokens, uses).read();
}

}  // namespace

void read_plpgsql(std::string_view body, Uses& uses) {
  read_body(body, uses);
  // Following blocks within blocks would cost the square of their length.
  if (!uses.blocks.empty()) uses.effects.opaque = true;
  uses.blocks.clear();
  if (uses.effects.opaque) guess_at_sql(body, uses);
}

}  // namespace pgfan::sql
