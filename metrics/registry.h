#pragma once

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>

#include <array>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>

#include "metrics/labels.h"

namespace prometheus {
class Registry;
}

namespace pgfan::metrics {

using prometheus::Counter;
using prometheus::Gauge;
using prometheus::Histogram;

// One metric for each value of a label, found without a lock or a hash.
template <typename Label, typename Metric>
struct ByLabel {
  Metric& operator[](Label value) const { return *members.at(static_cast<size_t>(value)); }

  std::array<Metric*, value_count<Label>()> members{};
};

// Owns metrics and prints them. Any thread may use it and the references that it hands out.
class Registry {
 public:
  Registry();
  Registry(const Registry&) = delete;
  Registry& operator=(const Registry&) = delete;
  ~Registry();

  // In Prometheus's text format.
  [[nodiscard]] std::string text() const;

 protected:
  // A label's name and value. An empty name means no label.
  struct Tag {
    std::string_view name;
    std::string_view value;
  };

  Counter& counter(const char* metric, const char* help, Tag tag = {});
  Gauge& gauge(const char* metric, const char* help, Tag tag = {});
  Histogram& histogram(const char* metric, const char* help,
                       const Histogram::BucketBoundaries& buckets);

  template <typename Label, typename Metric>
  ByLabel<Label, Metric> labelled(const char* metric, std::string_view label, const char* help) {
    ByLabel<Label, Metric> all;
    for (size_t index = 0; Metric * &member : all.members) {
      const Tag tag{label, name(static_cast<Label>(index++))};
      if constexpr (std::is_same_v<Metric, Counter>) {
        member = &counter(metric, help, tag);
      } else {
        member = &gauge(metric, help, tag);
      }
    }
    return all;
  }

 private:
  std::unique_ptr<prometheus::Registry> registry_;
};

}  // namespace pgfan::metrics
