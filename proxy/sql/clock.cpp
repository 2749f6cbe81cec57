#include "proxy/sql/clock.h"

#include <fmt/core.h>

#include <charconv>
#include <ctime>

#include "proxy/sql/lexer.h"
#include "proxy/sql/literals.h"

namespace pgfan::sql {
namespace {

constexpr int kMaxPrecision = 6;

std::string_view type_of_keyword(const Token& token) {
  if (token.is("current_timestamp")) return "timestamptz";
  if (token.is("current_date")) return "date";
  if (token.is("current_time")) return "timetz";
  if (token.is("localtimestamp")) return "timestamp";
  if (token.is("localtime")) return "time";
  return {};
}

// CURRENT_TIMESTAMP [(precision)] and the like.
std::optional<ClockSite> keyword_site(const Token& first, Lexer& lexer) {
  ClockSite site{first.text, type_of_keyword(first), std::nullopt};
  if (site.type.empty()) return std::nullopt;
  Lexer rest = lexer;
  if (!rest.next().is('(')) return site;
  const Token digits = rest.next();
  const Token last = rest.next();
  if (digits.kind != TokenKind::number || !last.is(')')) return site;
  int precision = kMaxPrecision;
  std::from_chars(digits.begin(), digits.end(), precision);
  site.precision = std::min(precision, kMaxPrecision);
  site.text = {first.begin(), last.end()};
  lexer = rest;
  return site;
}

// [pg_catalog.]now()
std::optional<ClockSite> function_site(const Token& first, Lexer& lexer) {
  Lexer rest = lexer;
  Token name = first;
  Token next = rest.next();
  if (next.is('.') && first.name() == "pg_catalog") {
    name = rest.next();
    next = rest.next();
  }
  if (!next.is('(') || !name.is_name()) return std::nullopt;
  const Token last = rest.next();
  if (!last.is(')') || !is_clock_function(name.name())) return std::nullopt;
  if (rest.peek().is_any({"over", "filter", "within"})) return std::nullopt;
  lexer = rest;
  return ClockSite{{first.begin(), last.end()}, "timestamptz", std::nullopt};
}

// ISO 8601 with an offset, which reads the same under every DateStyle and TimeZone.
std::string timestamp_text(std::string_view epoch_seconds) {
  const size_t point = std::min(epoch_seconds.find('.'), epoch_seconds.size());
  std::time_t seconds = 0;
  std::from_chars(epoch_seconds.begin(), epoch_seconds.end(), seconds);
  std::string_view fraction = epoch_seconds.substr(std::min(point + 1, epoch_seconds.size()));
  fraction = fraction.substr(0, fraction.find_first_not_of("0123456789"));
  std::tm utc{};
  gmtime_r(&seconds, &utc);
  return fmt::format("{:04}-{:02}-{:02} {:02}:{:02}:{:02}.{:0<6}+00", utc.tm_year + 1900,
                     utc.tm_mon + 1, utc.tm_mday, utc.tm_hour, utc.tm_min, utc.tm_sec, fraction);
}

}  // namespace

bool is_clock_function(std::string_view name) {
  return name == "now" || name == "transaction_timestamp";
}

bool mentions_clock(std::string_view code) {
  while (!code.empty()) {
    const Token word{take_word(code), TokenKind::word};
    if (!type_of_keyword(word).empty() || is_clock_function(word.name()) ||
        is_clock_literal(word.text)) {
      return true;
    }
  }
  return false;
}

std::vector<ClockSite> clock_sites(std::string_view text, Dialect dialect) {
  std::vector<ClockSite> sites;
  Lexer lexer(text, dialect);
  Token previous;
  for (Token token = lexer.next(); !token.is_last(); previous = token, token = lexer.next()) {
    if (!token.is_name() || previous.is('.') || previous.is("as")) continue;
    std::optional<ClockSite> site = keyword_site(token, lexer);
    if (!site) site = function_site(token, lexer);
    if (site) sites.push_back(*site);
  }
  return sites;
}

std::string with_clock(std::string_view text, Dialect dialect, std::string_view epoch_seconds) {
  const std::string start = timestamp_text(epoch_seconds);
  std::string result;
  const char* copied = text.begin();
  for (const ClockSite& site : clock_sites(text, dialect)) {
    std::string type = fmt::format("pg_catalog.{}", site.type);
    if (site.precision) type += fmt::format("({})", *site.precision);
    result.append(copied, site.text.begin());
    // A CASE takes its column name from its ELSE arm, and the planner folds it to the constant.
    // CAST makes it a function call to the grammar, which may stand in FROM.
    result += fmt::format(
        " CAST(CASE WHEN true THEN '{0}'::pg_catalog.timestamptz::{1} ELSE {2} END AS {1})", start,
        type, site.text);
    copied = site.text.end();
  }
  result.append(copied, text.end());
  return result;
}

}  // namespace pgfan::sql
