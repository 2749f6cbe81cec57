#include "proxy/fanout/guards.h"

#include <algorithm>

namespace pgfan::fanout {
namespace {

void add_once(std::vector<Guard>& guards, const Guard& guard) {
  if (std::ranges::count(guards, guard.verdict, &Guard::verdict) == 0) guards.push_back(guard);
}

}  // namespace

void Guards::add(std::vector<Guard>& guards, const Slot& slot, Time now) const {
  const auto checked = checked_at_.find(slot.verdict);
  const bool covered = checked != checked_at_.end() && checked->second >= slot.arrived &&
                       now - checked->second <= life_;
  if (!covered && !slot.verdict->stamp.empty()) {
    add_once(guards, {slot.request.statement, slot.verdict});
  }
}

void Guards::on_home_start(const Slot& slot, Time now) {
  add(believed_, slot, now);
}

std::vector<Guard> Guards::due(const Slot& slot, const Slots* batch, Time now) const {
  std::vector<Guard> guards;
  add(guards, slot, now);
  if (batch != nullptr && !guards.empty()) {
    for (const Slot& each : batch->queue) add(guards, each, now);
  }
  for (const Guard& guard : believed_) add_once(guards, guard);
  return guards;
}

void Guards::on_sent(const std::vector<Guard>& guards, Time now) {
  for (const Guard& guard : guards) checked_at_[guard.verdict] = now;
  believed_.clear();
}

}  // namespace pgfan::fanout
