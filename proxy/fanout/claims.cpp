#include "proxy/fanout/claims.h"

namespace pgfan::fanout {

using metrics::DropReason;

std::optional<DropReason> Claims::objection(const Slot& head,
                                            const std::optional<relay::Request>& request) const {
  const Time now = context_.host.now();
  if (now > due_) return DropReason::gap;
  if (!request || !head.guess->matches(*request)) return DropReason::mismatch;
  // It never started. As a request of its own, it can lead the rest.
  if (head.lane == 0) return DropReason::failed;
  if (now - head.started > context_.fanout->read_ahead_max_age) return DropReason::age;
  const bool written =
      head.writes_before != context_.database.writes.mark(head.verdict->tables_read);
  return written ? std::optional(DropReason::write) : std::nullopt;
}

bool Claims::claim(Slot& head) {
  const Time now = context_.host.now();
  if (!relay_.conversation().drained()) return false;
  read_ahead_.on_answered();
  if (!due_) due_ = now + context_.fanout->read_ahead_gap;
  if (now <= due_ && !relay_.inbox.front()) {
    context_.host.wake_at(*due_ + Duration(1));
    return false;
  }
  const std::optional<relay::Request> request = relay_.requests(relay_.inbox.position()).next();
  if (const std::optional<DropReason> why = objection(head, request)) {
    if (why == DropReason::mismatch || why == DropReason::gap)
      read_ahead_.judge(*head.guess, false);
    scheduler_.cut(0, *why);
    return false;
  }
  read_ahead_.observe(*request);
  read_ahead_.judge(*head.guess, true);
  head.request.keep(*request);
  head.claimed = true;
  head.arrived = now;
  due_.reset();
  return true;
}

}  // namespace pgfan::fanout
