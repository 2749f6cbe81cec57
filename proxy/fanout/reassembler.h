#pragma once

#include "proxy/fanout/planner.h"
#include "proxy/fanout/report.h"
#include "proxy/fanout/scheduler.h"

namespace pgfan::fanout {

// Answers the slots of a wave in order. Home gets all of every request but the Execute, so it ends
// up with the statements, locks and errors that it would have had, and the client's replies up to
// there are its own. The rows then come from the helper if that described the same result, and
// otherwise home executes after all.
class Reassembler {
 public:
  Reassembler(relay::Context& context, relay::Relay& relay, Planner& planner, Slots& slots,
              Scheduler& scheduler)
      : context_(context),
        relay_(relay),
        planner_(planner),
        slots_(slots),
        scheduler_(scheduler),
        report_(context) {}

  // Takes the head as far as it can go. True if it has been answered and removed.
  bool advance();
  // Home has failed, or a helper's error has been passed on.
  [[nodiscard]] bool failed() const { return failed_; }
  Report& report() { return report_; }

 private:
  bool open(Slot& head);
  void bind_for_helper(const Slot& head);
  void execute(Slot& head);
  bool begin_streaming(Slot& head);
  void pass_on_error(const Slot& head);
  void record(const Slot& head);

  relay::Context& context_;
  relay::Relay& relay_;
  Planner& planner_;
  Slots& slots_;
  Scheduler& scheduler_;
  Report report_;
  // How home describes the head's result.
  std::string columns_;
  bool failed_ = false;
};

}  // namespace pgfan::fanout
