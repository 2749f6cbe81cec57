#pragma once

#include <algorithm>

#include "proxy/relay/shape.h"

namespace pgfan::fanout {

// What a wave of the statements added so far would save over running them on one connection.
class Gain {
 public:
  // A shape never seen is given the benefit of the doubt.
  static constexpr Duration kUnseen = std::chrono::seconds(1);

  Gain(int cap, Duration round_trip) : cap_(cap), step_(round_trip + kStepWork) {}

  static Duration time_of(const relay::Shape& shape) {
    const Duration expected = shape.expected();
    return expected == relay::Shape::kUnseen ? kUnseen : expected;
  }
  // It takes no longer than moving it would.
  [[nodiscard]] bool is_cheap(const relay::Shape& shape) const {
    return time_of(shape) < 2 * step_;
  }

  void add(const relay::Shape& shape) {
    const Duration time = time_of(shape);
    const Duration bind = std::min(time, shape.bind_time.load(std::memory_order_relaxed));
    serial_ += time;
    longest_ = std::max(longest_, time);
    // Statements start one after another, and home binds each again when its turn comes.
    if (count_++ > 0) overhead_ += 2 * (step_ + bind);
  }

  [[nodiscard]] Duration value() const {
    const Duration set_up = 3 * step_;
    return serial_ - std::max(longest_, serial_ / cap_) - overhead_ - set_up;
  }

 private:
  // What an exchange with a backend costs besides the network.
  static constexpr Duration kStepWork = std::chrono::microseconds(80);

  int cap_;
  Duration step_;
  int count_ = 0;
  Duration serial_{};
  Duration longest_{};
  Duration overhead_{};
};

}  // namespace pgfan::fanout
