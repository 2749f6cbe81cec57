#include "proxy/fanout/placement.h"

namespace pgfan::fanout {

using metrics::HomeReason;
using View = Helper::View;

Placement place(const Slot& slot, const relay::Reading& home) {
  const Span& span = *slot.span;
  if (home.shadows(*slot.verdict)) return HomeReason::temporary_object;
  if (!slot.guess && !is_reproducible(slot.request)) return HomeReason::session_state;
  for (const std::string& name : slot.verdict->settings_read) {
    if (!home.mirrored.has(name)) return HomeReason::unplanned;
  }
  Helper::Start start;
  const bool alone = span.is_whole() && span.statements == 1;
  if (home.isolation == "repeatable read") {
    if (!alone && (!span.is_first || home.snapshot.empty())) return HomeReason::isolation;
    start.view = alone ? View::own_snapshot : View::home_snapshot;
    start.anew = alone;
  }
  if (slot.clock == sql::ClockUse::none) return start;
  if (span.is_first && slot.clock == sql::ClockUse::in_text) {
    start.substitute_clock = true;
    return start;
  }
  // With no other reading of the clock in its transaction, the helper's own cannot be told apart.
  // A temporary view may read it under any name.
  const int clock_users = home.temporary_names.empty() ? span.clock_users : span.statements;
  if (!span.is_whole() || clock_users > 1) return HomeReason::hidden_clock;
  start.anew = true;
  return start;
}

}  // namespace pgfan::fanout
