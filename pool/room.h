#pragma once

#include <algorithm>
#include <chrono>
#include <optional>

#include "protocol/values.h"

namespace pgfan::pool {

// One of the server's limits on connections: its own, a role's or a database's. Used with the pool
// locked.
struct Room {
  // After this, one more dial may find out whether others have left.
  static constexpr Duration kTrust = std::chrono::seconds(1);

  [[nodiscard]] bool admits(int reserve, Time now) const {
    if (!ceiling || open == 0 || open + reserve < *ceiling) return true;
    return dialing == 0 && now - checked_at >= kTrust;
  }
  // From a connection that has just been opened. Nothing if there is no limit.
  void learn(std::optional<int> free, Time now) {
    ceiling = free ? std::optional(std::max(1, open - dialing + *free)) : std::nullopt;
    checked_at = now;
  }

  // The pool's connections that count against it, from the start of a dial until the server has
  // hung up.
  int open = 0;
  int dialing = 0;
  int closing = 0;
  // The clients in line that would.
  size_t waiting = 0;
  // How many the pool could have open when the server last said.
  std::optional<int> ceiling;
  Time checked_at;
};

}  // namespace pgfan::pool
