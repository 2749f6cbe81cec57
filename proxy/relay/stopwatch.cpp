#include "proxy/relay/stopwatch.h"

#include <algorithm>

namespace pgfan::relay {

void Stopwatch::add(const ShapePtr& shape, Time now) {
  if (statements_++ == 0) began_ = now;
  const auto known = std::ranges::find(entries_, shape, &Entry::shape);
  if (known != entries_.end()) {
    ++known->count;
  } else if (shape && entries_.size() < kMostShapes) {
    entries_.push_back({shape, 1});
  } else {
    spoil();
  }
}

void Stopwatch::stop(Context& context) {
  if (statements_ > 0) {
    Database& database = context.database;
    const Duration took = context.host.now() - began_;
    if (!spoilt_) share_out(took - database.round_trip.load(std::memory_order_relaxed));
    database.statements.fetch_add(statements_, std::memory_order_relaxed);
    database.busy.fetch_add(took.count(), std::memory_order_relaxed);
    context.metrics.statements.Increment(statements_);
    if (statements_ > 1) context.metrics.batch_duration.Observe(metrics::seconds(took));
    if (statements_ > 1 && !spoilt_ && took >= metrics::History::kSlow) draw(context, took);
    entries_.clear();
  }
  statements_ = 0;
  spoilt_ = false;
}

// One bar for all, since nothing shows when each of them ended.
void Stopwatch::draw(Context& context, Duration took) const {
  metrics::Bar bar{
      .shape = std::to_string(statements_) + " statements:", .finished = took, .delivered = took};
  for (const auto& [shape, count] : entries_) {
    if (bar.shape.size() < metrics::History::kMaxShapeSize)
      bar.shape += " " + sql::display(shape->text) + ";";
    if (!bar.reason) bar.reason = shape->home_reason();
  }
  context.history.record({context.database.name, context.role, began_, took, {}, {std::move(bar)}});
}

void Stopwatch::share_out(Duration took) {
  if (entries_.size() == 1) return entries_.front().shape->observe(took / statements_);
  Duration expected{};
  int unseen = 0;
  for (const auto& [shape, count] : entries_) {
    const Duration each = shape->expected();
    if (each == Shape::kUnseen) {
      unseen += count;
    } else {
      expected += each * count;
    }
  }
  for (const auto& [shape, count] : entries_) {
    const Duration each = shape->expected();
    if (unseen > 0 && each == Shape::kUnseen) {
      shape->observe((took - expected) / unseen);
    } else if (unseen == 0) {
      const double stretch = metrics::seconds(took) / metrics::seconds(expected);
      shape->observe(std::chrono::duration_cast<Duration>(each * stretch));
    }
  }
}

}  // namespace pgfan::relay
