#include "metrics/status.h"

#include <nlohmann/json.hpp>

namespace pgfan::metrics {
namespace {

using nlohmann::json;

double milliseconds(History::Duration time) {
  return static_cast<double>(duration_cast<std::chrono::microseconds>(time).count()) / 1000;
}

json describe(const Bar& bar) {
  return {{"shape", bar.shape},
          {"lane", bar.lane},
          {"arrived_ms", milliseconds(bar.arrived)},
          {"started_ms", milliseconds(bar.started)},
          {"finished_ms", milliseconds(bar.finished)},
          {"delivered_ms", milliseconds(bar.delivered)},
          {"guessed", bar.guessed},
          {"reason", bar.reason ? json(name(*bar.reason)) : json()}};
}

json describe(const Snapshot::Homebody& homebody) {
  return {{"shape", homebody.shape},
          {"reason", name(homebody.reason)},
          {"explanation", homebody.explanation},
          {"count", homebody.count}};
}

json describe(const Snapshot::Pool& pool) {
  return {{"database", pool.database},
          {"role", pool.role},
          {"clients", pool.active_clients + pool.waiting_clients},
          {"waiting", pool.waiting_clients},
          {"pinned", pool.pinned_clients},
          {"longest_wait_ms", milliseconds(pool.longest_wait)},
          {"home", pool.in(BackendState::home)},
          {"helper", pool.in(BackendState::helper)},
          {"idle", pool.in(BackendState::idle)}};
}

template <typename Item>
json describe(const std::vector<Item>& items) {
  json list = json::array();
  for (const Item& item : items) list.push_back(describe(item));
  return list;
}

}  // namespace

std::string status_json(const Metrics& metrics, const History& history, const Snapshot& snapshot) {
  const auto now = std::chrono::steady_clock::now();
  json batches = json::array();
  for (const auto& batch : history.recent()) {
    batches.push_back({{"database", batch->database},
                       {"role", batch->role},
                       {"age_ms", milliseconds(now - batch->began)},
                       {"took_ms", milliseconds(batch->took)},
                       {"saved_ms", milliseconds(batch->saved)},
                       {"statements", describe(batch->bars)}});
  }
  const auto whole = [](const Counter& counter) { return static_cast<uint64_t>(counter.Value()); };
  const json status = {{"mode", snapshot.transaction_mode ? "transaction" : "session"},
                       {"paused", snapshot.paused},
                       {"backends", snapshot.backends.size()},
                       {"max_connections", snapshot.max_connections},
                       {"slow_ms", milliseconds(History::kSlow)},
                       {"statements", whole(metrics.statements)},
                       {"waves", whole(metrics.waves)},
                       {"helper_statements", whole(metrics.helper_statements)},
                       {"guesses_served", whole(metrics.guesses_served)},
                       {"time_saved_ms", metrics.time_saved.Value() * 1000},
                       {"guess_time_saved_ms", metrics.guess_time_saved.Value() * 1000},
                       {"batches", std::move(batches)},
                       {"stayed_home", describe(snapshot.homebodies)},
                       {"pools", describe(snapshot.pools(now))}};
  return status.dump(-1, ' ', false, json::error_handler_t::replace);
}

}  // namespace pgfan::metrics
