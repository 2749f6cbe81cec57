#include "proxy/fanout/predictor.h"

#include <algorithm>
#include <bit>

namespace pgfan::fanout {
namespace {

constexpr uint64_t kUnchanged = uint64_t{1} << Predictor::kSources;

uint64_t origins_of(const Question::Value& value, const Predictor::Sources& sources) {
  uint64_t origins = 0;
  for (size_t index = 0; index < sources.size(); ++index) {
    if (sources.at(index) != nullptr && *sources.at(index) == value)
      origins |= uint64_t{1} << index;
  }
  return origins;
}

}  // namespace

void Predictor::make_room(Time now) {
  if (patterns_.size() < kMostTriggers) return;
  absl::erase_if(patterns_, [now](const auto& entry) { return now - entry.second.used > kMemory; });
  if (patterns_.size() < kMostTriggers) return;
  patterns_.erase(std::min_element(patterns_.begin(), patterns_.end(), [](auto& one, auto& other) {
    return one.second.used < other.second.used;
  }));
}

void Predictor::learn(uint64_t trigger, size_t step, const Sources& sources, const Question& next,
                      Time now) {
  const std::scoped_lock lock(mutex_);
  if (!patterns_.contains(trigger)) make_room(now);
  Pattern& pattern = patterns_[trigger];
  if (now - std::exchange(pattern.used, now) > kMemory) pattern.steps.clear();
  if (pattern.steps.size() <= step) pattern.steps.resize(step + 1);
  Step& known = pattern.steps[step];

  bool follows = known.seen > 0 && known.last.form == next.form;
  std::vector<uint64_t> origins;
  origins.reserve(next.values.size());
  for (const Question::Value& value : next.values) origins.push_back(origins_of(value, sources));
  for (size_t index = 0; follows && index < origins.size(); ++index) {
    const bool unchanged = known.last.values[index] == next.values[index];
    known.origins[index] &= origins[index] | (unchanged ? kUnchanged : 0);
    follows = known.origins[index] != 0;
  }
  if (!follows) {
    for (uint64_t& origin : origins) origin |= kUnchanged;
    known.origins = std::move(origins);
  }
  known.seen = follows ? std::min(known.seen + 1, known.needed) : 1;
  known.last = next;
}

std::vector<Question> Predictor::predict(uint64_t trigger, const Sources& sources, Time now) {
  const std::scoped_lock lock(mutex_);
  std::vector<Question> guesses;
  const auto pattern = patterns_.find(trigger);
  if (pattern == patterns_.end() || now - pattern->second.used > kMemory) return guesses;
  for (const Step& step : pattern->second.steps) {
    if (step.seen < step.needed) break;
    Question guess = step.last;
    for (size_t index = 0; index < guess.values.size(); ++index) {
      // The lowest bit is the nearest source.
      const auto origin = static_cast<size_t>(std::countr_zero(step.origins[index]));
      if (origin == kSources) continue;
      const Question::Value* source = sources.at(origin);
      if (source == nullptr || source->is_constant != guess.values[index].is_constant) {
        return guesses;
      }
      guess.values[index] = *source;
    }
    guesses.push_back(std::move(guess));
  }
  return guesses;
}

void Predictor::judge(uint64_t trigger, size_t step, bool hit) {
  constexpr int kMostSightings = 96;
  const std::scoped_lock lock(mutex_);
  const auto pattern = patterns_.find(trigger);
  if (pattern == patterns_.end() || pattern->second.steps.size() <= step) return;
  Step& known = pattern->second.steps[step];
  if (hit) {
    known.needed = std::max(kSightings, known.needed / 2);
    return;
  }
  // A first miss may be chance, and costs only the sighting that it takes to make sure again.
  known.seen = known.needed == kSightings ? kSightings : 1;
  known.needed = std::min(kMostSightings, known.needed == kSightings ? 4 : 2 * known.needed);
}

}  // namespace pgfan::fanout
