#pragma once

#include <optional>

#include "proxy/fanout/scheduler.h"

namespace pgfan::fanout {

// Matches the guesses of a wave with what the client goes on to ask, and drops them all at the
// first that may not be served.
class Claims {
 public:
  Claims(relay::Context& context, relay::Relay& relay, ReadAhead& read_ahead, Scheduler& scheduler)
      : context_(context), relay_(relay), read_ahead_(read_ahead), scheduler_(scheduler) {}

  // For the guess at the head. True if it is now the client's request; if not, it may be gone.
  bool claim(Slot& head);

 private:
  [[nodiscard]] std::optional<metrics::DropReason> objection(
      const Slot& head, const std::optional<relay::Request>& request) const;

  relay::Context& context_;
  relay::Relay& relay_;
  ReadAhead& read_ahead_;
  Scheduler& scheduler_;
  // The end of the gap in which the head must be asked for.
  std::optional<Time> due_;
};

}  // namespace pgfan::fanout
