#include "metrics/registry.h"

#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

namespace pgfan::metrics {
namespace {

prometheus::Labels labels(std::string_view name, std::string_view value) {
  if (name.empty()) return {};
  return {{std::string(name), std::string(value)}};
}

}  // namespace

Registry::Registry() : registry_(std::make_unique<prometheus::Registry>()) {}
Registry::~Registry() = default;

std::string Registry::text() const {
  return prometheus::TextSerializer().Serialize(registry_->Collect());
}

Counter& Registry::counter(const char* metric, const char* help, Tag tag) {
  auto& family = prometheus::BuildCounter().Name(metric).Help(help).Register(*registry_);
  return family.Add(labels(tag.name, tag.value));
}

Gauge& Registry::gauge(const char* metric, const char* help, Tag tag) {
  auto& family = prometheus::BuildGauge().Name(metric).Help(help).Register(*registry_);
  return family.Add(labels(tag.name, tag.value));
}

Histogram& Registry::histogram(const char* metric, const char* help,
                               const Histogram::BucketBoundaries& buckets) {
  auto& family = prometheus::BuildHistogram().Name(metric).Help(help).Register(*registry_);
  return family.Add({}, buckets);
}

}  // namespace pgfan::metrics
