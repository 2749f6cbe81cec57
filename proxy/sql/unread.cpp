#include "proxy/sql/unread.h"

#include "proxy/sql/clock.h"
#include "proxy/sql/lexer.h"
#include "proxy/sql/literals.h"

namespace pgfan::sql {
namespace {

void add_settings_in(std::string_view text, Uses& uses) {
  std::ranges::move(custom_settings_in(text), std::back_inserter(uses.settings_written));
}

void add_functions_in(std::string_view code, Uses& uses) {
  if (mentions_clock(code)) uses.reads_clock = true;
  while (!code.empty()) {
    if (shows_message(take_word(code))) uses.effects.reads_statement = true;
  }
}

}  // namespace

void guess_at_sql(std::string_view code, Uses& uses) {
  add_functions_in(code, uses);
  std::string scratch;
  Lexer lexer(code);
  for (Token token = lexer.next(); token.kind != TokenKind::end; token = lexer.next()) {
    if (token.kind == TokenKind::string) {
      add_settings_in(token.value(scratch), uses);
    } else if (token.kind == TokenKind::unsure) {
      add_settings_in(token.text, uses);
    }
  }
}

void read_other_language(std::string_view body, Uses& uses) {
  uses.give_up(Reason::dynamic_sql,
               "is in a language that pgfan cannot read; list it in fanout.safe_functions if it"
               " only reads");
  add_functions_in(body, uses);
  // Where its strings begin and end is not known, so names are taken from where SET could follow.
  const std::string text = lowered(body);
  for (size_t at = text.find("set"); at != std::string::npos; at = text.find("set", at + 1)) {
    constexpr size_t kReach = 100;
    const std::string_view line = std::string_view(text).substr(at, kReach);
    add_settings_in(line.substr(0, line.find_first_of(",=\n")), uses);
  }
}

void doubt_backslashes(std::string_view body, Uses& uses) {
  if (!has_second_reading(body)) return;
  uses.give_up(Reason::unparsed,
               "has a backslash before a quote, which standard_conforming_strings can make an"
               " escape; write that string as E'...'");
}

}  // namespace pgfan::sql
