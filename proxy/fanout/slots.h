#pragma once

#include <algorithm>
#include <deque>

#include "proxy/fanout/slot.h"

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
// and the reassembler, which takes them off the front. An index equal to the size means none.
struct Slots {
  [[nodiscard]] size_t first_waiting() const {
    return std::ranges::find(queue, Slot::Stage::waiting, &Slot::stage) - queue.begin();
  }

  // The earliest slot whose locks only this helper has.
  [[nodiscard]] size_t first_held_by(const Helper& helper) const {
    size_t index = turn >= Turn::bound ? 1 : 0;
    for (; index < queue.size() && queue[index].stage != Slot::Stage::waiting; ++index) {
      if (queue[index].helper == &helper && queue[index].needs_locks()) return index;
    }
    return queue.size();
  }
  [[nodiscard]] bool rely_on(const Helper& helper) const {
    return first_held_by(helper) < queue.size();
  }

  [[nodiscard]] size_t first_failed_on(const Helper& helper) const {
    const auto failed = [&helper](const Slot& slot) {
      return slot.helper == &helper && slot.stage == Slot::Stage::failed;
    };
    return std::ranges::find_if(queue, failed) - queue.begin();
  }

  [[nodiscard]] size_t buffered() const {
    size_t bytes = 0;
    for (const Slot& slot : queue) {
      if (slot.stage == Slot::Stage::waiting) break;
      bytes += slot.output.size();
    }
    return bytes;
  }

  std::deque<Slot> queue;
  Turn turn = Turn::waiting;
  // No more will join.
  bool sealed = false;
};

}  // namespace pgfan::fanout
