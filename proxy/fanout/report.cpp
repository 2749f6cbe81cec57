#include "proxy/fanout/report.h"

#include <algorithm>
#include <bit>

namespace pgfan::fanout {

void Report::add(Run run) {
  worked_ += run.finished - run.started;
  lanes_ |= uint64_t{1} << std::min(run.lane, 63);
  if (runs_.size() < metrics::History::kMaxBars) {
    runs_.emplace_back(std::move(run), context_.host.now());
  }
}

void Report::publish() {
  const Duration elapsed = took();
  const Duration saved =
      used_helpers() ? std::max(worked_ - elapsed, Duration::zero()) : Duration();
  metrics::Metrics& metrics = context_.metrics;
  if (used_helpers()) {
    metrics.waves.Increment();
    metrics.wave_width.Observe(std::popcount(lanes_));
    metrics.wave_duration.Observe(metrics::seconds(elapsed));
    metrics.time_saved.Increment(metrics::seconds(saved));
  }
  if (runs_.size() < 2) return;
  metrics.batch_duration.Observe(metrics::seconds(elapsed));
  if (elapsed < metrics::History::kSlow) return;
  metrics::Batch batch{context_.database.name, context_.role, began_, elapsed, saved, {}};
  for (const auto& [run, delivered] : runs_) {
    batch.bars.push_back({sql::display(run.shape->text), run.lane,
                          std::min(run.arrived, run.started) - began_, run.started - began_,
                          run.finished - began_, delivered - began_, run.guessed, run.reason});
  }
  context_.history.record(std::move(batch));
}

}  // namespace pgfan::fanout
