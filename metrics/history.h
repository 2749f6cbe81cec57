#pragma once

#include <chrono>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "metrics/labels.h"

namespace pgfan::metrics {

// The latest slow batches, for the status page. Any thread may call it.
class History {
 public:
  using Time = std::chrono::steady_clock::time_point;
  using Duration = std::chrono::steady_clock::duration;

  // A caller need not build a Batch for anything quicker.
  static constexpr Duration kSlow = std::chrono::milliseconds(20);
  // Together these hold the history under 4 MiB.
  static constexpr size_t kMaxBatches = 50;
  static constexpr size_t kMaxBars = 64;
  static constexpr size_t kMaxShapeSize = 1000;

  // One statement. Its times count from the batch's `began`.
  struct Bar {
    // The text with every value taken out.
    std::string shape;
    // Zero is home.
    int lane = 0;
    Duration arrived{};
    Duration started{};
    Duration finished{};
    Duration delivered{};
    bool guessed = false;
    std::optional<HomeReason> reason = {};
  };
  struct Batch {
    std::string database;
    std::string role;
    Time began;
    Duration took{};
    Duration saved{};
    std::vector<Bar> bars;
  };

  // Ignores a batch quicker than kSlow, and cuts one that is over the bounds.
  void record(Batch batch);
  // The newest first.
  [[nodiscard]] std::vector<std::shared_ptr<const Batch>> recent() const;

 private:
  mutable std::mutex mutex_;
  std::deque<std::shared_ptr<const Batch>> batches_;
};

using Bar = History::Bar;
using Batch = History::Batch;

}  // namespace pgfan::metrics
