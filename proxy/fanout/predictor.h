#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "protocol/values.h"

namespace pgfan::fanout {

// A read as a client asked it, taken apart into what stays the same and what may vary.
struct Question {
  struct Form {
    // The text around its constants.
    std::vector<std::string> text;
    std::string types;
    std::string formats;
    std::string result_formats;
    size_t parameters = 0;
    uint32_t row_limit = 0;

    bool operator==(const Form&) const = default;
  };
  struct Value {
    // A constant as spelt in SQL, or else a parameter. One never stands in for the other.
    bool is_constant = false;
    std::optional<std::string> bytes;

    bool operator==(const Value&) const = default;
  };

  Form form;
  // The constants, then the parameters.
  std::vector<Value> values;
};

// Learns which reads follow a slow one, for all clients of a role and database. Any thread.
class Predictor {
 public:
  static constexpr int kSightings = 3;
  static constexpr size_t kMostSteps = 8;
  static constexpr size_t kMostTriggers = 512;
  // Of one question's text and values. With the above, this bounds a predictor at 32 MiB.
  static constexpr size_t kLongestQuestion = size_t{8} << 10U;
  static constexpr Duration kMemory = std::chrono::minutes(10);

  // The values that a client has used lately, each at a place that depends only on where it stood.
  static constexpr size_t kSources = 63;
  using Sources = std::array<const Question::Value*, kSources>;

  // `next` came `step` statements after the one that followed the trigger.
  void learn(uint64_t trigger, size_t step, const Sources& sources, const Question& next, Time now);
  std::vector<Question> predict(uint64_t trigger, const Sources& sources, Time now);
  // Misses raise the sightings that the step needs, ever faster, and each hit halves them.
  void judge(uint64_t trigger, size_t step, bool hit);

 private:
  struct Step {
    Question last;
    // For each value, a bit for every source that has always matched it. The top bit: it has always
    // been the same.
    std::vector<uint64_t> origins;
    int seen = 0;
    int needed = kSightings;
  };
  struct Pattern {
    std::vector<Step> steps;
    Time used;
  };

  void make_room(Time now);

  std::mutex mutex_;
  absl::flat_hash_map<uint64_t, Pattern> patterns_;
};

}  // namespace pgfan::fanout
