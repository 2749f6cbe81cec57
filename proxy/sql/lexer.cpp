#include "proxy/sql/lexer.h"

#include <charconv>
#include <cstring>

namespace pgfan::sql {
namespace {

bool is_newline(char c) {
  return c == '\n' || c == '\r';
}

bool is_continuation_byte(char c) {
  return (static_cast<unsigned char>(c) & 0xC0U) == 0x80U;
}

// The length of the multi-byte character at the start of `text`, or 0 if it is not valid.
size_t utf8_length(std::string_view text) {
  const auto first = static_cast<unsigned char>(text[0]);
  if (first < 0xC2 || first > 0xF4) return 0;
  const size_t length = size_t{2} + (first >= 0xE0 ? 1 : 0) + (first >= 0xF0 ? 1 : 0);
  if (text.size() < length) return 0;
  if (!std::ranges::all_of(text.substr(1, length - 1), is_continuation_byte)) return 0;
  const auto second = static_cast<unsigned char>(text[1]);
  const bool overlong = (first == 0xE0 && second < 0xA0) || (first == 0xF0 && second < 0x90);
  const bool unassignable = (first == 0xED && second > 0x9F) || (first == 0xF4 && second > 0x8F);
  return overlong || unassignable ? 0 : length;
}

// A string goes on if only white space with a newline in it, and line comments, come before another
// quote. Returns the place after that quote, or null.
const char* continuation(const char* at, const char* end) {
  bool newline = false;
  while (at != end) {
    if (is_space(*at)) {
      newline = newline || is_newline(*at);
      ++at;
    } else if (*at == '-' && end - at > 1 && at[1] == '-') {
      at = std::find_if(at, end, is_newline);
    } else {
      return newline && *at == '\'' ? at + 1 : nullptr;
    }
  }
  return nullptr;
}

// Takes up to `digits` digits from the front of `rest` as the code of a character.
char take_code(std::string_view& rest, size_t digits, int base) {
  uint32_t code = 0;
  const std::string_view number = rest.substr(0, digits);
  rest = {std::from_chars(number.begin(), number.end(), code, base).ptr, rest.end()};
  // The server keeps the low byte of an octal escape.
  if (base == 8) code &= 0xFFU;
  return code > 0 && code < 0x80 ? static_cast<char>(code) : kForeignByte;
}

// `rest` follows a backslash in an E string, and is not empty.
char take_escape(std::string_view& rest) {
  const char c = rest[0];
  if (c >= '0' && c <= '7') return take_code(rest, 3, 8);
  rest.remove_prefix(1);
  switch (c) {
    case 'x':
      return !rest.empty() && std::isxdigit(static_cast<unsigned char>(rest[0])) != 0
                 ? take_code(rest, 2, 16)
                 : c;
    case 'u':
      return take_code(rest, 4, 16);
    case 'U':
      return take_code(rest, 8, 16);
    default:
      const size_t control = std::string_view("bfnrtv").find(c);
      return control == std::string_view::npos ? c : "\b\f\n\r\t\v"[control];
  }
}

// In a U& string an escape may span a continuation, so these are read from the joined text.
void apply_unicode_escapes(std::string& text) {
  size_t size = 0;
  for (std::string_view rest = text; !rest.empty();) {
    char c = rest[0];
    rest.remove_prefix(1);
    if (c == '\\' && rest.starts_with('\\')) {
      rest.remove_prefix(1);
    } else if (c == '\\') {
      const bool wide = rest.starts_with('+');
      rest.remove_prefix(wide ? 1 : 0);
      c = take_code(rest, wide ? 6 : 4, 16);
    }
    text[size++] = c;
  }
  text.resize(size);
}

}  // namespace

std::string lowered(std::string_view text) {
  std::string result(text);
  std::ranges::transform(result, result.begin(), to_lower);
  return result;
}

bool is_readable(std::string_view text, bool utf8) {
  constexpr uint64_t kOnes = 0x0101010101010101;
  while (!text.empty()) {
    uint64_t block = 0;
    if (text.size() >= sizeof block) std::memcpy(&block, text.data(), sizeof block);
    size_t length = sizeof block;
    // Subtracting one sets the top bit of a zero byte.
    if (((block | (block - kOnes)) & (kOnes << 7U)) != 0) {
      if (text[0] == '\0' || (!utf8 && !is_ascii(text[0]))) return false;
      length = is_ascii(text[0]) ? 1 : utf8_length(text);
      if (length == 0) return false;
    }
    text.remove_prefix(length);
  }
  return true;
}

std::string_view clip_utf8(std::string_view text, size_t size) {
  if (text.size() <= size) return text;
  while (size > 0 && is_continuation_byte(text[size])) --size;
  return text.substr(0, size);
}

std::string_view skip_characters(std::string_view text, size_t count) {
  for (; count > 0 && !text.empty(); --count) {
    text = {std::find_if_not(text.begin() + 1, text.end(), is_continuation_byte), text.end()};
  }
  return text;
}

std::string Token::name() const {
  std::string result;
  if (kind == TokenKind::quoted_word) {
    for (size_t i = 1; i + 1 < text.size(); i += text[i] == '"' ? 2 : 1) result += text[i];
  } else {
    result = lowered(text);
  }
  result.resize(clip_utf8(result, kMaxIdentifier).size());
  return result;
}

std::string_view Token::value(std::string& scratch) const {
  const char prefix = to_lower(text[0]);
  if (prefix == '$') {
    const size_t tag = text.find('$', 1) + 1;
    return text.substr(tag, text.size() - (2 * tag));
  }
  std::string_view rest = text.substr(text.find('\'') + 1);
  const bool escapes = (prefix == 'e' || prefix == 'u') && rest.find('\\') != std::string::npos;
  if (!escapes && rest.find('\'') == rest.size() - 1) return rest.substr(0, rest.size() - 1);

  scratch.clear();
  while (rest.size() > 1) {
    const char c = rest[0];
    rest.remove_prefix(1);
    if (c == '\\' && prefix == 'e') {
      scratch += take_escape(rest);
    } else if (c != '\'') {
      scratch += c;
    } else if (rest[0] == '\'') {
      scratch += c;
      rest.remove_prefix(1);
    } else {
      rest = {continuation(rest.begin(), end()), end()};
    }
  }
  if (prefix == 'u') apply_unicode_escapes(scratch);
  return scratch;
}

Token Lexer::next_slowly(const char* before) {
  const bool whole = skip_blanks();
  const char* const start = at_;
  const TokenKind kind = whole ? read_token() : TokenKind::unsure;
  if (kind == TokenKind::unsure) at_ = end_;
  return {{start, at_}, kind, start != before};
}

bool Lexer::skip_blanks() {
  while (at_ != end_) {
    if (is_space(*at_)) {
      ++at_;
    } else if (*at_ == '-' && ahead(1) == '-') {
      at_ = std::find_if(at_, end_, is_newline);
    } else if (*at_ == '/' && ahead(1) == '*') {
      if (!skip_block_comment()) return false;
    } else {
      break;
    }
  }
  return true;
}

bool Lexer::skip_block_comment() {
  size_t depth = 0;
  while (at_ != end_) {
    if (*at_ == '/' && ahead(1) == '*') {
      at_ += 2;
      ++depth;
    } else if (*at_ == '*' && ahead(1) == '/') {
      at_ += 2;
      if (--depth == 0) return true;
    } else {
      ++at_;
    }
  }
  return false;
}

void Lexer::skip_digits() {
  while (at_ != end_ && is_digit(*at_)) ++at_;
}

TokenKind Lexer::read_token() {
  if (at_ == end_) return TokenKind::end;
  const char c = *at_;
  if (is_digit(c) || (c == '.' && is_digit(ahead(1)))) return read_number();
  if (c == '\'') return read_string('\0');
  if (c == '"') return read_quoted_word();
  if (c == '$') return read_dollar();
  if (is_word_byte(c)) return read_word();
  // A vertical tab is white space only to newer servers.
  if (c < ' ') return TokenKind::unsure;
  at_ += c == '.' && ahead(1) == '.' ? 2 : 1;
  return TokenKind::symbol;
}

TokenKind Lexer::read_word() {
  const char first = to_lower(*at_);
  if (ahead(1) == '\'' && (first == 'e' || first == 'b' || first == 'x' || first == 'n')) {
    ++at_;
    return read_string(first);
  }
  if (first == 'u' && ahead(1) == '&' && (ahead(2) == '\'' || ahead(2) == '"')) {
    // Escapes can spell any name, so an identifier with them is not worth following.
    if (ahead(2) == '"' || !dialect_.standard_strings) return TokenKind::unsure;
    at_ += 2;
    return read_string(first);
  }
  at_ = std::find_if_not(at_, end_, is_word_byte);
  return TokenKind::word;
}

TokenKind Lexer::read_number() {
  skip_digits();
  if (ahead(0) == '.' && ahead(1) != '.') {
    ++at_;
    skip_digits();
  }
  if (to_lower(ahead(0)) == 'e') {
    const size_t digits = ahead(1) == '+' || ahead(1) == '-' ? 2 : 1;
    if (!is_digit(ahead(digits))) return TokenKind::unsure;
    at_ += digits;
    skip_digits();
  }
  // 0x1F and 1_000 are two tokens, an error or a number, depending on the server's version.
  return is_word_byte(ahead(0)) ? TokenKind::unsure : TokenKind::number;
}

TokenKind Lexer::read_quoted_word() {
  const char* const start = at_;
  while (ahead(0) == '"') {
    at_ = std::find(at_ + 1, end_, '"');
    if (at_ == end_) return TokenKind::unsure;
    ++at_;
  }
  return at_ - start > 2 ? TokenKind::quoted_word : TokenKind::unsure;
}

TokenKind Lexer::read_string(char prefix) {
  const bool is_bits = prefix == 'b' || prefix == 'x';
  const bool backslash_matters = prefix == 'e' || (!dialect_.standard_strings && !is_bits);
  ++at_;
  while (true) {
    const std::string_view rest(at_, end_);
    const char* const stop =
        backslash_matters ? std::find_if(at_, end_, [](char c) { return c == '\'' || c == '\\'; })
                          : at_ + std::min(rest.find('\''), rest.size());
    if (stop == end_) return TokenKind::unsure;
    at_ = stop + 1;
    if (*stop == '\\') {
      if (at_ == end_) return TokenKind::unsure;
      ++at_;
    } else if (ahead(0) == '\'') {
      if (is_bits) return TokenKind::unsure;
      ++at_;
    } else if (const char* const resumed = continuation(at_, end_)) {
      at_ = resumed;
    } else {
      return TokenKind::string;
    }
  }
}

TokenKind Lexer::read_dollar() {
  const char* const start = at_++;
  if (is_digit(ahead(0))) {
    skip_digits();
    return is_word_byte(ahead(0)) ? TokenKind::unsure : TokenKind::parameter;
  }
  while (at_ != end_ && *at_ != '$' && is_word_byte(*at_)) ++at_;
  if (ahead(0) != '$') return TokenKind::unsure;
  const std::string_view tag(start, ++at_);
  const void* const closing = memmem(at_, static_cast<size_t>(end_ - at_), tag.data(), tag.size());
  if (closing == nullptr) return TokenKind::unsure;
  at_ = static_cast<const char*>(closing) + tag.size();
  return TokenKind::string;
}

bool has_second_reading(std::string_view text) {
  if (text.find("\\'") == std::string_view::npos) return false;
  Lexer standard(text);
  Lexer escaping(text, {.standard_strings = false});
  bool differs = false;
  for (Token token = escaping.next(); token.kind != TokenKind::end; token = escaping.next()) {
    if (token.kind == TokenKind::unsure || token.is('\\')) return false;
    differs = differs || token.end() != standard.next().end();
  }
  return differs;
}

}  // namespace pgfan::sql
