#pragma once

#include <optional>
#include <string>
#include <string_view>

// The only door to libpg_query. parses_as() of analysis.h belongs here too.
namespace pgfan::sql {

// Whether the text and its parse tree are sure to be small and plain enough for parse_to_json().
bool fits_parser(std::string_view text);

struct Parsed {
  // What the tree's locations refer to: the text given, with an alias for each subquery in FROM
  // that had none. Servers from 16 on need none, but the library does.
  std::string text;
  std::string json;
};

// Nothing if the grammar refuses the text, which is UTF-8. Needs kParserStackSize of stack.
std::optional<Parsed> parse_to_json(std::string_view text);

}  // namespace pgfan::sql
