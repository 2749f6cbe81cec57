#include "proxy/sql/literals.h"

#include <charconv>

namespace pgfan::sql {
namespace {

constexpr size_t kMaxSettingName = 255;
constexpr std::array<std::string_view, 4> kClockWords = {"now", "today", "tomorrow", "yesterday"};

// Drops the front of `rest` for as long as it matches, and returns that part.
template <typename Predicate>
std::string_view take_while(std::string_view& rest, Predicate matches) {
  const std::string_view taken(rest.begin(), std::ranges::find_if_not(rest, matches));
  rest.remove_prefix(taken.size());
  return taken;
}

bool has_clock_word(std::string_view rest) {
  while (!rest.empty()) {
    take_while(rest, [](char c) { return !is_letter(c); });
    if (is_clock_literal(take_while(rest, [](char c) { return is_letter(c); }))) return true;
  }
  return false;
}

// Arrays, ranges, rows and JSON have quotes and escapes of their own, which can break up a word.
std::string without_quoting(std::string_view value) {
  constexpr std::string_view kJsonEscape = "\\u00";
  std::string plain;
  for (size_t i = 0; i < value.size(); ++i) {
    const std::string_view escape = value.substr(i, kJsonEscape.size() + 2);
    if (escape.starts_with(kJsonEscape)) {
      unsigned char code = 0;
      std::from_chars(escape.data() + kJsonEscape.size(), escape.data() + escape.size(), code, 16);
      plain += to_lower(static_cast<char>(code));
      i += escape.size() - 1;
    } else if (value[i] != '\\' && value[i] != '"') {
      plain += to_lower(value[i]);
    }
  }
  return plain;
}

// Such as "7 days": no date, and without a sign the same in every IntervalStyle.
bool is_plain_interval(std::string_view rest) {
  while (!rest.empty()) {
    if (take_while(rest, is_digit).empty()) return false;
    take_while(rest, is_space);
    std::string_view unit = take_while(rest, is_letter);
    if (unit.ends_with('s')) unit.remove_suffix(1);
    if (!is_one_of(unit, {"second", "minute", "hour", "day", "week", "month", "year"})) {
      return false;
    }
    take_while(rest, is_space);
  }
  return true;
}

bool is_setting_byte(char c) {
  return c == '.' || (is_word_byte(c) && is_ascii(c));
}

}  // namespace

bool is_clock_literal(std::string_view word) {
  return std::ranges::any_of(
      kClockWords, [word](std::string_view clock_word) { return equals_folded(word, clock_word); });
}

bool names_clock(std::string_view value) {
  if (has_clock_word(value)) return true;
  take_while(value, is_space);
  if (value.empty() || (value[0] != '{' && value[0] != '[' && value[0] != '(')) return false;
  if (value.find('\\') == std::string_view::npos) {
    // Only ranges and rows join quoted and bare parts, as in ("n"ow).
    for (size_t i = 1; i + 1 < value.size(); ++i) {
      if (value[i] == '"' && is_letter(value[i - 1]) &&
          (is_letter(value[i + 1]) || value[i + 1] == '"')) {
        return has_clock_word(without_quoting(value));
      }
    }
    return false;
  }
  const std::string plain = without_quoting(value);
  return std::ranges::any_of(
      kClockWords, [&](std::string_view word) { return plain.find(word) != std::string::npos; });
}

bool could_be_date(std::string_view value) {
  return std::ranges::any_of(value, is_digit) && !is_plain_interval(value);
}

bool is_setting_name(std::string_view value) {
  return !value.empty() && value.size() <= kMaxSettingName &&
         std::ranges::all_of(value, is_setting_byte);
}

std::vector<std::string> custom_settings_in(std::string_view text) {
  std::vector<std::string> names;
  while (!text.empty()) {
    take_while(text, [](char c) { return !is_letter(c) && c != '_'; });
    const std::string_view name =
        take_while(text, [](char c) { return c != '$' && is_setting_byte(c); });
    if (is_custom_setting(name) && !name.ends_with('.') && is_setting_name(name)) {
      names.push_back(lowered(name));
    }
  }
  return names;
}

std::string_view take_word(std::string_view& code) {
  take_while(code, [](char c) { return !is_letter(c); });
  return take_while(code, is_word_byte);
}

}  // namespace pgfan::sql
