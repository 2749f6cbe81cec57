#pragma once

#include <string_view>

#include "proxy/sql/uses.h"

// What can still be told of code that cannot be followed, from the words in it.
namespace pgfan::sql {

// For SQL or PL/pgSQL that does not parse or that builds statements.
void guess_at_sql(std::string_view code, Uses& uses);

void read_other_language(std::string_view body, Uses& uses);

// Gives up on a body that is other code without standard_conforming_strings: the server reads it
// under the caller's setting, and a verdict holds for all callers.
void doubt_backslashes(std::string_view body, Uses& uses);

}  // namespace pgfan::sql
