#pragma once

#include <absl/container/flat_hash_map.h>

#include <vector>

#include "proxy/fanout/helper.h"
#include "proxy/fanout/slots.h"

namespace pgfan::fanout {

// Keeps track of which verdicts of a wave have been checked against the catalog since their
// statements arrived.
class Guards {
 public:
  // How long one check serves for further statements of that shape.
  static constexpr Duration kLife = std::chrono::milliseconds(20);

  // Under a snapshot each check takes a new transaction, so one has to do.
  void check_only_once() { life_ = Duration::max(); }
  // Home checks nothing, so the statement is only believed to be a read until a helper has.
  void on_home_start(const Slot& slot, Time now);
  // What must be checked before the slot starts. With `batch`, any check covers all its slots.
  [[nodiscard]] std::vector<Guard> due(const Slot& slot, const Slots* batch, Time now) const;
  void on_sent(const std::vector<Guard>& guards, Time now);

 private:
  void add(std::vector<Guard>& guards, const Slot& slot, Time now) const;

  absl::flat_hash_map<relay::VerdictPtr, Time> checked_at_;
  std::vector<Guard> believed_;
  Duration life_ = kLife;
};

}  // namespace pgfan::fanout
