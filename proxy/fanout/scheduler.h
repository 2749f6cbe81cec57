#pragma once

#include <list>
#include <memory>

#include "proxy/fanout/helper.h"
#include "proxy/fanout/slots.h"

namespace pgfan::fanout {

// Starts the reads of a wave on helpers, each once the one before it has its snapshot, and takes
// back whatever a helper cannot be trusted with.
class Scheduler {
 public:
  // How long the head may keep the client waiting before the server is asked whether a lock is the
  // cause.
  static constexpr Duration kStall = std::chrono::seconds(1);

  Scheduler(relay::Context& context, relay::Relay& relay, Slots& slots)
      : context_(context), relay_(relay), slots_(slots), head_since_(context.host.now()) {}

  // Nothing starts before this.
  void begin(std::shared_ptr<const relay::Reading> reading, int cap);
  // Deals with helpers that have failed. Call it before the reassembler looks at the head.
  void recover();
  void advance();

  // The head goes to home, and its verdict has yet to be checked.
  void on_home_start(Slot& head);
  void on_head_done() { head_since_ = context_.host.now(); }
  // Sends the slot to home, and leaves those behind it to the next wave.
  void redo(size_t index, metrics::HomeReason reason);
  // Leaves this slot and those behind it to the next wave.
  void cut(size_t index, metrics::DropReason why = metrics::DropReason::failed);

 private:
  [[nodiscard]] bool is_real_timeout(const Slot& slot) const;
  void end_behind_shadowed_head();
  void recover_from(Helper& helper);
  void dismiss(Helper& helper);
  void start_next();
  bool hire(int wanted);
  void staff();
  void throttle();
  [[nodiscard]] const Helper* head_helper() const;
  [[nodiscard]] uint32_t awaited_pid() const;
  void watch_head();

  relay::Context& context_;
  relay::Relay& relay_;
  Slots& slots_;
  std::shared_ptr<const relay::Reading> reading_;
  std::list<Helper> helpers_;
  // Run on home, which checks nothing, and so far only believed to be reads.
  std::vector<Guard> believed_;
  Time head_since_;
  int cap_ = 1;
  // Helpers that turned out unfit. After a few, no more are tried.
  int unfit_ = 0;
  bool head_blocked_ = false;
};

}  // namespace pgfan::fanout
