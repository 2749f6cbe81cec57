#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "proxy/sql/scan.h"

namespace pgfan::sql {

// A call of now() or a relative that with_clock() would replace.
struct ClockSite {
  std::string_view text;
  std::string_view type;
  std::optional<int> precision;
};

// now or transaction_timestamp, as the server folds it.
bool is_clock_function(std::string_view name);

// Whether code that cannot be parsed has a word by which SQL reads the transaction's clock.
bool mentions_clock(std::string_view code);

// Found without parsing, so an analysis must confirm that these are the calls in the parse tree.
std::vector<ClockSite> clock_sites(std::string_view text, Dialect dialect);

}  // namespace pgfan::sql
