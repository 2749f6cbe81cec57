#include "proxy/admin/reports.h"

#include <fmt/chrono.h>

#include "protocol/wire.h"

namespace pgfan::admin {
namespace {

using metrics::BackendState;
using metrics::Snapshot;
using std::to_string;

constexpr auto kInteger = Report::Type::integer;

int64_t microseconds(Duration time) {
  return duration_cast<std::chrono::microseconds>(time).count();
}

// PgBouncer splits a wait in two columns.
std::string whole_seconds(Duration time) {
  return to_string(microseconds(time) / std::micro::den);
}
std::string rest_in_microseconds(Duration time) {
  return to_string(microseconds(time) % std::micro::den);
}

std::string wall_clock(Time time) {
  if (time == Time()) return "";
  const auto then = std::chrono::system_clock::now() - (Clock::now() - time);
  return fmt::format("{:%Y-%m-%d %H:%M:%S} UTC", fmt::gmtime(then));
}

// "address:port", "[address]:port" or "unix".
std::pair<std::string, std::string> address_and_port(const std::string& peer) {
  const size_t colon = peer.rfind(':');
  if (colon == std::string::npos) return {peer, "0"};
  const size_t bracket = peer.starts_with('[') ? 1 : 0;
  return {peer.substr(bracket, colon - (2 * bracket)), peer.substr(colon + 1)};
}

std::string in_pgbouncer_words(BackendState state) {
  if (state == BackendState::home || state == BackendState::helper) return "active";
  if (state == BackendState::connecting) return "new";
  return state == BackendState::resetting ? "tested" : std::string(name(state));
}

}  // namespace

void Report::encode(protocol::Buffer& out) const {
  constexpr uint32_t kInt8 = 20;
  constexpr uint32_t kText = 25;
  {
    protocol::Writer description(out, 'T');
    description.u16(columns.size());
    for (const Column& column : columns) {
      const bool integer = column.type == Type::integer;
      description.cstring(column.name).u32(0).u16(0);
      description.u32(integer ? kInt8 : kText).u16(integer ? 8 : UINT16_MAX).u32(UINT32_MAX).u16(0);
    }
  }
  for (const auto& row : rows) {
    protocol::Writer data(out, 'D');
    data.u16(row.size());
    for (const std::string& value : row) data.u32(value.size()).bytes(value);
  }
}

Report pools(const Snapshot& snapshot) {
  Report report{{{"database"},
                 {"user"},
                 {"cl_active", kInteger},
                 {"cl_waiting", kInteger},
                 {"sv_active", kInteger},
                 {"sv_idle", kInteger},
                 {"sv_tested", kInteger},
                 {"sv_login", kInteger},
                 {"maxwait", kInteger},
                 {"maxwait_us", kInteger},
                 {"pool_mode"},
                 {"cl_pinned", kInteger},
                 {"sv_helper", kInteger}}};
  for (const Snapshot::Pool& pool : snapshot.pools(Clock::now())) {
    report.rows.push_back(
        {pool.database, pool.role, to_string(pool.active_clients), to_string(pool.waiting_clients),
         to_string(pool.in(BackendState::home) + pool.in(BackendState::helper)),
         to_string(pool.in(BackendState::idle)), to_string(pool.in(BackendState::resetting)),
         to_string(pool.in(BackendState::connecting)), whole_seconds(pool.longest_wait),
         rest_in_microseconds(pool.longest_wait),
         snapshot.transaction_mode ? "transaction" : "session", to_string(pool.pinned_clients),
         to_string(pool.in(BackendState::helper))});
  }
  return report;
}

Report clients(const Snapshot& snapshot) {
  Report report{{{"type"},
                 {"user"},
                 {"database"},
                 {"state"},
                 {"addr"},
                 {"port", kInteger},
                 {"connect_time"},
                 {"request_time"},
                 {"wait", kInteger},
                 {"wait_us", kInteger},
                 {"tls"},
                 {"application_name"},
                 {"home_pid", kInteger},
                 {"helpers", kInteger},
                 {"pinned"}}};
  const Time now = Clock::now();
  for (const Snapshot::Client& client : snapshot.clients) {
    const auto [address, port] = address_and_port(client.peer);
    const Duration wait = now - client.waiting_since.value_or(now);
    report.rows.push_back(
        {"C", client.role, client.database, client.waiting_since ? "waiting" : "active", address,
         port, wall_clock(client.connected_at), wall_clock(client.last_request_at),
         whole_seconds(wait), rest_in_microseconds(wait), client.tls ? "TLS" : "",
         client.application_name, to_string(client.home_pid), to_string(client.helpers),
         std::string(client.pinned ? name(*client.pinned) : "")});
  }
  return report;
}

Report servers(const Snapshot& snapshot) {
  Report report{{{"type"},
                 {"user"},
                 {"database"},
                 {"state"},
                 {"connect_time"},
                 {"remote_pid", kInteger},
                 {"tls"},
                 {"application_name"},
                 {"serving_as"}}};
  for (const Snapshot::Backend& backend : snapshot.backends) {
    const std::string state = in_pgbouncer_words(backend.state);
    report.rows.push_back({"S", backend.role, backend.database, state,
                           wall_clock(backend.connected_at), to_string(backend.pid),
                           backend.tls ? "TLS" : "", backend.application_name,
                           std::string(state == "active" ? name(backend.state) : "")});
  }
  return report;
}

Report stats(const Snapshot& snapshot) {
  Report report{{{"database"},
                 {"total_xact_count", kInteger},
                 {"total_query_count", kInteger},
                 {"total_received", kInteger},
                 {"total_sent", kInteger},
                 {"total_query_time", kInteger},
                 {"total_wait_time", kInteger}}};
  for (const Snapshot::Database& database : snapshot.databases) {
    report.rows.push_back({database.name, to_string(database.transactions),
                           to_string(database.statements), to_string(database.bytes_received),
                           to_string(database.bytes_sent), to_string(microseconds(database.busy)),
                           to_string(microseconds(database.waited))});
  }
  return report;
}

Report settings(const config::Config& config) {
  Report report{{{"key"}, {"value"}, {"default"}, {"changeable"}}};
  for (const config::Entry& entry : config.listing) {
    report.rows.push_back(
        {entry.key, entry.value, entry.default_value, entry.reloadable ? "yes" : "no"});
  }
  return report;
}

}  // namespace pgfan::admin
