#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace pgfan {

using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;
using Duration = Clock::duration;

namespace protocol {

// Start-up parameters, or the values that a server reported with ParameterStatus.
using Parameters = std::map<std::string, std::string, std::less<>>;

// One of pgfan's own statements. Parameters and results are in text format.
struct Command {
  std::string sql;
  std::vector<std::string> parameters = {};
};

using Row = std::vector<std::optional<std::string>>;
using Rows = std::vector<Row>;

// What BackendKeyData gave, and a CancelRequest shows.
struct CancelKey {
  uint32_t pid = 0;
  std::string secret;
};

}  // namespace protocol
}  // namespace pgfan
