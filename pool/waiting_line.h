#pragma once

#include "metrics/metrics.h"
#include "pool/ticket.h"

namespace pgfan::pool {

// The clients that wait for a home, in order of arrival. Those with a slow statement stand aside
// while the slow share of the pool is taken. Used with the pool locked.
class WaitingLine {
 public:
  // The last ticket of each queue that is to be passed over. They must stay in line.
  struct Cursor {
    void pass(const Ticket& ticket) { (ticket.claim.slow ? slow : quick) = &ticket; }

    const Ticket* quick = nullptr;
    const Ticket* slow = nullptr;
  };

  explicit WaitingLine(metrics::Metrics& metrics) : metrics_(metrics) {}

  // A ticket that comes back keeps its place.
  void join(const std::shared_ptr<Ticket>& ticket);
  // Does nothing if it is not in line. May let go of the ticket.
  static void leave(Ticket& ticket);
  // Null if nobody is left who may be served.
  std::shared_ptr<Ticket> next(Cursor cursor, bool slow_allowed);

  [[nodiscard]] bool empty() const { return quick_.empty() && slow_.empty(); }
  // Nobody would be overtaken by a newcomer with this claim.
  [[nodiscard]] bool is_clear_for(Claim claim) const {
    return claim.slow ? empty() : quick_.empty();
  }
  // True, once, when nobody waits any more after at least `size` did.
  bool take_burst(size_t size) { return empty() && std::exchange(longest_, 0) >= size; }

 private:
  void enqueue(Ticket::Queue& queue, const std::shared_ptr<Ticket>& ticket);

  metrics::Metrics& metrics_;
  Ticket::Queue quick_;
  Ticket::Queue slow_;
  uint64_t tickets_ = 0;
  size_t longest_ = 0;
};

}  // namespace pgfan::pool
