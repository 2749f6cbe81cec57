#pragma once

#include <optional>
#include <string>
#include <string_view>

// The only door to libpg_query. parses_as() of analysis.h belongs here too.
namespace pgfan::sql {

// Whether the text and its parse tree are sure to be small and plain enough for parse_to_json().
bool fits_parser(std::string_view text);

// Nothing if the grammar refuses the text. Needs kParserStackSize of stack.
std::optional<std::string> parse_to_json(std::string_view text);

}  // namespace pgfan::sql
