#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "proxy/sql/lexer.h"

// What the value of a string constant could mean. names_clock() of scan.h belongs here too.
namespace pgfan::sql {

// Whether it is 'now', 'today', 'tomorrow' or 'yesterday'.
bool is_clock_literal(std::string_view word);

// Whether it could be a date, time or interval whose meaning depends on the session's settings.
bool could_be_date(std::string_view value);

// Whether it has only the characters of a setting's name, and is short enough for one.
bool is_setting_name(std::string_view value);

inline bool is_custom_setting(std::string_view name) {
  return name.find('.') != std::string_view::npos;
}

// All in `text` that looks like the name of a custom setting, in lower case.
std::vector<std::string> custom_settings_in(std::string_view text);

// Takes the next run of bytes that could be a name from code whose language is not known.
std::string_view take_word(std::string_view& code);

// Whether a function of this name tells which message the statement came in.
constexpr bool shows_message(std::string_view name) {
  return equals_folded(name, "current_query") || equals_folded(name, "statement_timestamp");
}

}  // namespace pgfan::sql
