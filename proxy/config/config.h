#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "protocol/values.h"

namespace pgfan::pool {
class Upstream;
}
namespace pgfan::login {
class Policy;
}

namespace pgfan::config {

enum class PoolMode : uint8_t { session, transaction };

enum class LogFormat : uint8_t { text, json };
enum class LogLevel : uint8_t { debug, info, warn, error };

// A place to listen on.
struct Endpoint {
  // A name, an address or "*". For a Unix socket, its absolute path.
  std::string host;
  // Unset for a Unix socket. Zero lets the system pick.
  std::optional<uint16_t> port;

  [[nodiscard]] std::string text() const;
  bool operator==(const Endpoint&) const = default;
};

// The fan-out settings in force for one client.
struct Fanout {
  int max_per_client = 4;
  Duration min_gain = std::chrono::milliseconds(1);
  size_t buffer_per_client = size_t{16} << 20U;
  bool read_ahead = false;
  // A guess is dropped unless claimed this soon after the previous answer.
  Duration read_ahead_gap = std::chrono::milliseconds(50);
  Duration read_ahead_max_age = std::chrono::seconds(10);
  bool group_commit = false;
};

struct Rule {
  std::optional<std::string> user;
  std::optional<std::string> database;
  std::optional<std::string> application_name;
  // The [fanout] values, with this rule's own laid over them.
  Fanout fanout;
};

struct Pool {
  PoolMode mode = PoolMode::session;
  // Unset: what the server has room for.
  std::optional<int> max_connections;
  int max_helpers = 16;
  int max_clients = 10000;
  // In transaction mode, the part of the pool on which statements known to be slow may start.
  double slow_share = 0.75;
  Duration wait_timeout = std::chrono::seconds(30);
  Duration idle_timeout = std::chrono::minutes(5);
  Duration max_lifetime = std::chrono::hours(1);
};

struct Log {
  LogFormat format = LogFormat::text;
  LogLevel level = LogLevel::info;
};

// A row of SHOW CONFIG. It never holds a password.
struct Entry {
  std::string key;
  std::string value;
  std::string default_value;
  bool reloadable = true;
};

// Immutable once loaded. A reload builds a whole new one, or nothing.
struct Config {
  std::shared_ptr<const pool::Upstream> upstream;
  std::shared_ptr<const login::Policy> login;
  std::vector<Endpoint> listen = {{"127.0.0.1", 6432}};
  // Empty: no HTTP endpoint.
  std::vector<Endpoint> metrics_listen = {{"127.0.0.1", 9432}};
  int threads = 1;
  Duration shutdown_timeout = std::chrono::seconds(30);
  Fanout fanout;
  std::vector<Rule> rules;
  std::vector<std::string> safe_functions;
  Pool pool;
  Log log;
  std::vector<Entry> listing;

  // The first rule that matches, or else the [fanout] values.
  [[nodiscard]] const Fanout& fanout_for(std::string_view user, std::string_view database,
                                         std::string_view application_name) const;
};

}  // namespace pgfan::config
