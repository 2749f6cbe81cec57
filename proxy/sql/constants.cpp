#include "proxy/sql/lexer.h"
#include "proxy/sql/scan.h"

namespace pgfan::sql {
namespace {

bool is_constant(const Token& token) {
  return token.kind == TokenKind::string || token.kind == TokenKind::number;
}

}  // namespace

std::string display(std::string_view shape) {
  constexpr size_t kMaxDisplay = 400;
  constexpr std::string_view kMore = "...";
  std::string shown;
  Lexer lexer(shape);
  for (Token token = lexer.next(); token.kind != TokenKind::end; token = lexer.next()) {
    if (token.spaced && !shown.empty()) shown += ' ';
    const std::string_view part = clip_utf8(token.text, 2 * kMaxDisplay);
    const bool hidden =
        is_constant(token) || token.kind == TokenKind::unsure || !is_readable(part, true);
    shown += hidden ? "?" : part;
    if (shown.size() > kMaxDisplay) {
      shown.resize(clip_utf8(shown, kMaxDisplay - kMore.size()).size());
      shown += kMore;
      break;
    }
  }
  // A quoted name can hold a line break.
  std::ranges::replace_if(shown, [](char c) { return is_ascii(c) && c < ' '; }, ' ');
  return shown;
}

std::vector<std::string_view> constants(std::string_view text, Dialect dialect) {
  std::vector<std::string_view> found;
  Lexer lexer(text, dialect);
  for (Token token = lexer.next(); !token.is_last(); token = lexer.next()) {
    if (is_constant(token)) found.push_back(token.text);
  }
  return found;
}

}  // namespace pgfan::sql
