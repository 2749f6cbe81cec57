#pragma once

#include "proxy/sql/lexer.h"
#include "proxy/sql/scan.h"

namespace pgfan::sql {

// Fills in what the first words of a statement tell: its lead, the prepared statement and the
// setting that it names. `rest` stands after `first`; nothing past a semicolon is read.
void read_lead(const Token& first, Lexer rest, Scanned& statement);

}  // namespace pgfan::sql
