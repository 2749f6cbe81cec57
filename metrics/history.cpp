#include "metrics/history.h"

namespace pgfan::metrics {

void History::record(Batch batch) {
  if (batch.took < kSlow) return;
  if (batch.bars.size() > kMaxBars) batch.bars.resize(kMaxBars);
  for (Bar& bar : batch.bars) {
    if (bar.shape.size() <= kMaxShapeSize) continue;
    bar.shape.resize(kMaxShapeSize);
    bar.shape.shrink_to_fit();
  }
  auto kept = std::make_shared<const Batch>(std::move(batch));

  const std::scoped_lock lock(mutex_);
  batches_.push_front(std::move(kept));
  if (batches_.size() > kMaxBatches) batches_.pop_back();
}

std::vector<std::shared_ptr<const Batch>> History::recent() const {
  const std::scoped_lock lock(mutex_);
  return {batches_.begin(), batches_.end()};
}

}  // namespace pgfan::metrics
