#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

#include "proxy/sql/scan.h"

namespace pgfan::sql {

// The longest identifier that the server keeps whole, in bytes.
inline constexpr size_t kMaxIdentifier = 63;

constexpr bool is_digit(char c) {
  return c >= '0' && c <= '9';
}
constexpr char to_lower(char c) {
  return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
}
constexpr bool is_letter(char c) {
  return to_lower(c) >= 'a' && to_lower(c) <= 'z';
}
constexpr bool is_ascii(char c) {
  return static_cast<unsigned char>(c) < 0x80;
}
constexpr bool is_space(char c) {
  return c == ' ' || c == '\n' || c == '\t' || c == '\r' || c == '\f';
}

inline constexpr std::array<bool, 256> kWordBytes = [] {
  std::array<bool, 256> table{};
  for (size_t i = 0; i < table.size(); ++i) {
    const auto c = static_cast<char>(i);
    table[i] = is_letter(c) || is_digit(c) || c == '_' || c == '$' || !is_ascii(c);
  }
  return table;
}();
constexpr bool is_word_byte(char c) {
  return kWordBytes[static_cast<unsigned char>(c)];
}

constexpr bool equals_folded(std::string_view text, std::string_view lower_case) {
  if (text.size() != lower_case.size()) return false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (to_lower(text[i]) != lower_case[i]) return false;
  }
  return true;
}

inline bool is_one_of(std::string_view text, std::initializer_list<std::string_view> choices) {
  return std::ranges::find(choices, text) != choices.end();
}

std::string lowered(std::string_view text);

// Whether the text has no NUL and is ASCII, or else valid UTF-8 where that is allowed.
bool is_readable(std::string_view text, bool utf8);

// At most `size` bytes, cut between characters.
std::string_view clip_utf8(std::string_view text, size_t size);

// What follows the first `count` characters of UTF-8.
std::string_view skip_characters(std::string_view text, size_t count);

enum class TokenKind : uint8_t {
  end,
  // Not a token, or not the same one on every server. Nothing after it can be trusted.
  unsure,
  word,
  quoted_word,
  string,
  number,
  parameter,
  // One character of an operator or of punctuation, or "..".
  symbol,
};

struct Token {
  std::string_view text;
  TokenKind kind = TokenKind::end;
  // White space or a comment comes before it.
  bool spaced = false;

  [[nodiscard]] bool is_last() const { return kind <= TokenKind::unsure; }
  [[nodiscard]] bool is_name() const {
    return kind == TokenKind::word || kind == TokenKind::quoted_word;
  }
  [[nodiscard]] bool is(char symbol) const {
    return kind == TokenKind::symbol && text[0] == symbol && text.size() == 1;
  }
  // `keyword` is in lower case.
  [[nodiscard]] bool is(std::string_view keyword) const {
    return kind == TokenKind::word && equals_folded(text, keyword);
  }
  [[nodiscard]] bool is_any(std::initializer_list<std::string_view> keywords) const {
    return std::ranges::any_of(keywords, [this](std::string_view word) { return is(word); });
  }
  [[nodiscard]] const char* begin() const { return text.data(); }
  [[nodiscard]] const char* end() const { return text.data() + text.size(); }

  // For a name: as the server folds and cuts it.
  [[nodiscard]] std::string name() const;
  // For a string: its value under standard_conforming_strings, which may live in `scratch`. An
  // escape for anything but ASCII gives kForeignByte.
  [[nodiscard]] std::string_view value(std::string& scratch) const;
};

inline constexpr char kForeignByte = '\xff';

// Reads tokens as the server does. A copy is a bookmark. The text must outlive it.
class Lexer {
 public:
  explicit Lexer(std::string_view text, Dialect dialect = {})
      : at_(text.data()), end_(text.data() + text.size()), dialect_(dialect) {}

  // Words and punctuation are most of all SQL, so they are read in line.
  Token next() {
    const char* const before = at_;
    const char* start = before;
    while (start != end_ && is_space(*start)) ++start;
    const bool spaced = start != before;
    if (start != end_) {
      const char first = *start;
      if (is_word_byte(first) && first > '9') {
        const char* stop = start + 1;
        while (stop != end_ && is_word_byte(*stop)) ++stop;
        // A single letter may be the prefix of a string.
        if (stop - start > 1 || stop == end_ || (*stop != '\'' && *stop != '&')) {
          at_ = stop;
          return {{start, stop}, TokenKind::word, spaced};
        }
      } else if (first == ',' || first == '(' || first == ')' || first == '=' || first == ';') {
        at_ = start + 1;
        return {{start, 1}, TokenKind::symbol, spaced};
      }
    }
    at_ = start;
    return next_slowly(before);
  }

  [[nodiscard]] Token peek() const { return Lexer(*this).next(); }

 private:
  Token next_slowly(const char* before);
  [[nodiscard]] char ahead(size_t offset) const {
    return offset < static_cast<size_t>(end_ - at_) ? at_[offset] : '\0';
  }
  bool skip_blanks();
  bool skip_block_comment();
  void skip_digits();
  TokenKind read_token();
  TokenKind read_word();
  TokenKind read_number();
  TokenKind read_quoted_word();
  TokenKind read_string(char prefix);
  TokenKind read_dollar();

  const char* at_;
  const char* end_;
  Dialect dialect_;
};

// Whether turning standard_conforming_strings off gives the text other tokens, and is no sure
// error.
bool has_second_reading(std::string_view text);

}  // namespace pgfan::sql
