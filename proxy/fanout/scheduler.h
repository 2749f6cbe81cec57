#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>
#include <list>
#include <memory>
#include <variant>

#include "proxy/fanout/helper.h"

namespace pgfan::fanout {

// How far the oldest slot of a wave has got.
enum class Turn : uint8_t {
  waiting,
  // Home is being sent, and then answering, all of the request but its Execute.
  opening,
  binding,
  bound,
  // Home executes it.
  executing,
  // A helper's answer is going to the client.
  streaming,
};

// The slots of one wave, in the client's order. They lie between the scheduler, which starts them,
// and the reassembler, which takes them off the front.
struct Slots {
  std::deque<Slot> queue;
  Turn turn = Turn::waiting;
  // No more will join.
  bool sealed = false;
};

// Starts the reads of a wave on helpers, each once the one before it has its snapshot, and takes
// back whatever a helper cannot be trusted with.
class Scheduler {
 public:
  // How long home may keep the head waiting before it is asked whether a lock is the cause.
  static constexpr Duration kStall = std::chrono::seconds(1);
  // How long one check of a verdict serves for further statements of that shape.
  static constexpr Duration kGuardLife = std::chrono::milliseconds(20);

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
  using Placement = std::variant<Helper::Start, metrics::HomeReason>;

  [[nodiscard]] Placement place(const Slot& slot) const;
  [[nodiscard]] size_t first_held_by(const Helper& helper) const;
  [[nodiscard]] size_t first_waiting() const;
  [[nodiscard]] size_t buffered() const;
  [[nodiscard]] bool is_real_timeout(const Slot& slot) const;
  std::vector<Guard> guards_for(const Slot& slot, bool all) const;
  void end_behind_shadowed_head();
  void recover_from(Helper& helper);
  void dismiss(Helper& helper);
  void start_next();
  bool hire(int wanted);
  void staff();
  void throttle();
  void watch_head();

  relay::Context& context_;
  relay::Relay& relay_;
  Slots& slots_;
  std::shared_ptr<const relay::Reading> reading_;
  std::list<Helper> helpers_;
  absl::flat_hash_map<relay::VerdictPtr, Time> guarded_at_;
  // Run on home, and so far only believed to be reads.
  std::vector<Guard> unguarded_;
  Time head_since_;
  int cap_ = 1;
  // Helpers that turned out unfit. After a few, no more are tried.
  int unfit_ = 0;
  bool head_blocked_ = false;
};

}  // namespace pgfan::fanout
