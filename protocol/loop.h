#pragma once

#include <functional>

#include "protocol/values.h"

namespace pgfan::protocol {

// One thread's libuv loop. It outlives every Timer and Stream made on it.
class Loop {
 public:
  Loop();
  ~Loop();
  // Runs until stop().
  void run();
  // Any thread.
  void stop();
  // Any thread. Tasks run in order on the loop, never inside this call.
  void post(std::function<void()> task);
  // Loop's thread only, and cheap: no lock and no system call. Tasks run in order before the loop
  // next waits, never inside this call.
  void defer(std::function<void()> task);
};

// Fires once for each start(). It may be destroyed at any time, also inside its callback.
class Timer {
 public:
  Timer(Loop& loop, std::function<void()> on_fire);
  ~Timer();
  // Replaces an earlier start().
  void start(Duration delay);
  void stop();
};

}  // namespace pgfan::protocol
