#pragma once

#include <chrono>

#include "metrics/labels.h"
#include "metrics/registry.h"

namespace pgfan::metrics {

// Times are counted in seconds.
inline double seconds(std::chrono::steady_clock::duration time) {
  return std::chrono::duration<double>(time).count();
}

// Every metric, declared once. Any thread may update any of them. Counters and gauges are atomic;
// a histogram takes a mutex, so keep it off the path of a lone statement.
struct Metrics : Registry {
  static Histogram::BucketBoundaries latencies() {
    return {0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60};
  }

  // Clients.
  Gauge& clients = gauge("pgfan_clients", "Clients that are logged in.");
  Gauge& clients_waiting = gauge("pgfan_clients_waiting", "Clients waiting for a backend.");
  ByLabel<PinReason, Gauge> pinned_clients = labelled<PinReason, Gauge>(
      "pgfan_pinned_clients", "reason", "Clients that keep their backend in transaction mode.");
  Counter& logins = counter("pgfan_logins_total", "Client logins that succeeded.");
  Counter& login_failures = counter("pgfan_login_failures_total", "Client logins that failed.");
  Counter& cancels = counter("pgfan_cancels_total", "Cancel requests from clients.");
  Counter& statements = counter("pgfan_statements_total", "Statements sent by clients.");

  // The pool.
  ByLabel<BackendState, Gauge> backends =
      labelled<BackendState, Gauge>("pgfan_backends", "state", "Backend connections.");
  Gauge& max_connections =
      gauge("pgfan_max_connections", "The limit on backend connections now in force.");
  Counter& backend_connects = counter("pgfan_backend_connects_total", "Backends opened.");
  Counter& backend_failures =
      counter("pgfan_backend_failures_total", "Backends that could not be opened or were lost.");
  Histogram& pool_wait =
      histogram("pgfan_pool_wait_seconds", "Time that clients waited for a backend.", latencies());
  Counter& pool_timeouts =
      counter("pgfan_pool_timeouts_total", "Waits for a backend that reached pool.wait_timeout.");
  Counter& slow_waits = counter("pgfan_slow_waits_total", "Waits caused by pool.slow_share.");

  // Fan-out.
  Counter& waves = counter("pgfan_waves_total", "Runs of statements executed side by side.");
  Histogram& wave_width =
      histogram("pgfan_wave_width", "Connections that a wave used, home included.",
                {1, 2, 3, 4, 6, 8, 12, 16, 32, 64});
  Histogram& wave_duration =
      histogram("pgfan_wave_duration_seconds", "Time that waves took.", latencies());
  Histogram& batch_duration =
      histogram("pgfan_batch_duration_seconds", "Time that batches took.", latencies());
  Counter& helper_statements =
      counter("pgfan_helper_statements_total", "Statements whose answer came from a helper.");
  ByLabel<HomeReason, Counter> home_statements = labelled<HomeReason, Counter>(
      "pgfan_home_statements_total", "reason", "Statements of batches that ran on home.");
  Counter& time_saved =
      counter("pgfan_time_saved_seconds_total", "Running time that fan-out overlapped.");

  // Read-ahead.
  Counter& guesses_started = counter("pgfan_guesses_started_total", "Read-ahead guesses started.");
  Counter& guesses_served =
      counter("pgfan_guesses_served_total", "Guesses that answered a client's statement.");
  ByLabel<DropReason, Counter> guesses_dropped = labelled<DropReason, Counter>(
      "pgfan_guesses_dropped_total", "reason", "Guesses that were not served.");
  Counter& guess_time_saved = counter("pgfan_guess_time_saved_seconds_total",
                                      "Waiting that served guesses spared clients.");
  Counter& guess_time_wasted =
      counter("pgfan_guess_time_wasted_seconds_total", "Server time spent on dropped guesses.");

  // Writes.
  Counter& group_commits =
      counter("pgfan_group_commits_total", "Flushes shared by a run of writes.");
  Counter& grouped_writes = counter("pgfan_grouped_writes_total", "Writes that shared a flush.");
  Counter& independent_statements = counter("pgfan_independent_statements_total",
                                            "Statements run on a helper under pgfan.independent.");

  // The process.
  Counter& reloads = counter("pgfan_reloads_total", "Reloads of the config that took effect.");
  Counter& reload_failures =
      counter("pgfan_reload_failures_total", "Reloads refused because the config was bad.");
};

}  // namespace pgfan::metrics
