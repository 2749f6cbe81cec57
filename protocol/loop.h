#pragma once

#include <functional>
#include <memory>
#include <span>

#include "protocol/values.h"

struct uv_loop_s;  // NOLINT(readability-identifier-naming)

namespace pgfan::protocol {

// One thread's libuv loop. It outlives every Timer and Stream made on it. Tasks that have not run
// when it is destroyed are dropped.
class Loop {
 public:
  static constexpr size_t kScratchSize = size_t{256} << 10U;

  Loop();
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;
  ~Loop();

  // Runs until stop(), and may be called again afterwards.
  void run();
  // Any thread. Tasks posted before it still run.
  void stop();
  // Any thread. Tasks run in order on the loop, never inside this call.
  void post(std::function<void()> task);
  // Loop's thread only, and cheap: no lock and no system call. Tasks run in order before the loop
  // next waits, never inside this call.
  void defer(std::function<void()> task);

  // Owns work that nobody else does, until release() or the loop's end.
  void keep(std::shared_ptr<void> work);
  void release(void* work);

  [[nodiscard]] uv_loop_s* native();
  // Shared by the loop's streams, so that none needs a buffer of its own: one for the bytes that a
  // listener is being shown, one for TLS records on their way in or out.
  [[nodiscard]] std::span<char> plain_scratch();
  [[nodiscard]] std::span<char> sealed_scratch();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Fires once for each start(), never early and up to 2 ms late. It may be destroyed at any time,
// also inside its callback.
class Timer {
 public:
  Timer(Loop& loop, std::function<void()> on_fire);
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer();

  // Replaces an earlier start().
  void start(Duration delay);
  void stop();

 private:
  struct Handle;
  // Freed by the loop, once libuv has let go of it.
  Handle* handle_;
};

}  // namespace pgfan::protocol
