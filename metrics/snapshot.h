#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "metrics/labels.h"

namespace pgfan::metrics {

// Who is connected at one moment, for the status page and the admin console.
struct Snapshot {
  using Time = std::chrono::steady_clock::time_point;
  using Duration = std::chrono::steady_clock::duration;

  struct Client {
    std::string database;
    std::string role;
    std::string application_name;
    std::string peer;
    bool tls = false;
    Time connected_at;
    Time last_request_at;
    // Set while it waits for a backend.
    std::optional<Time> waiting_since;
    // Zero without a home.
    uint32_t home_pid = 0;
    int helpers = 0;
    std::optional<PinReason> pinned;
  };
  struct Backend {
    std::string database;
    std::string role;
    std::string application_name;
    BackendState state = BackendState::idle;
    uint32_t pid = 0;
    bool tls = false;
    Time connected_at;
  };
  // Totals since the start.
  struct Database {
    std::string name;
    uint64_t transactions = 0;
    uint64_t statements = 0;
    uint64_t bytes_received = 0;
    uint64_t bytes_sent = 0;
    Duration busy{};
    Duration waited{};
  };
  // A statement shape that stayed home in batches.
  struct Homebody {
    std::string shape;
    HomeReason reason = HomeReason::unplanned;
    std::string explanation;
    uint64_t count = 0;
  };
  // The clients and backends of one database and role, counted.
  struct Pool {
    std::string database;
    std::string role;
    int active_clients = 0;
    int waiting_clients = 0;
    int pinned_clients = 0;
    Duration longest_wait{};
    std::array<int, value_count<BackendState>()> backends{};

    [[nodiscard]] int in(BackendState state) const {
      return backends.at(static_cast<size_t>(state));
    }
  };

  // Sorted by database and role.
  [[nodiscard]] std::vector<Pool> pools(Time now) const;

  std::vector<Client> clients;
  std::vector<Backend> backends;
  std::vector<Database> databases;
  // The most frequent first, at most 20.
  std::vector<Homebody> homebodies;
  int max_connections = 0;
  bool transaction_mode = false;
  bool paused = false;
};

}  // namespace pgfan::metrics
