#pragma once

#include <string>
#include <string_view>

#include "metrics/history.h"
#include "metrics/metrics.h"
#include "metrics/snapshot.h"

namespace pgfan::metrics {

// The text of page.html.
std::string_view status_page();

// What the page shows. Bytes that are not UTF-8 become U+FFFD.
std::string status_json(const Metrics& metrics, const History& history, const Snapshot& snapshot);

}  // namespace pgfan::metrics
