#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>

#include "metrics/history.h"
#include "metrics/metrics.h"
#include "pool/backend.h"
#include "proxy/config/config.h"
#include "proxy/relay/shape.h"
#include "proxy/relay/write_log.h"
#include "proxy/sql/scan.h"

namespace pgfan::relay {

// What all clients of one database share. Any thread.
struct Database {
  explicit Database(std::string_view database_name) : name(database_name) {}

  // For a statement that may have committed, before the client hears of it. Null if it could have
  // done anything.
  void publish(const sql::Verdict* verdict, Time now) {
    WriteSet written;
    written.add(verdict);
    writes.publish(written);
    if (verdict == nullptr || verdict->effects.ddl) shapes.note_ddl(now);
  }

  const std::string name;
  Shapes shapes;
  WriteLog writes;
  std::atomic<Duration> round_trip = Duration::zero();

  std::atomic<uint64_t> transactions = 0;
  std::atomic<uint64_t> statements = 0;
  std::atomic<uint64_t> bytes_received = 0;
  std::atomic<uint64_t> bytes_sent = 0;
  std::atomic<Duration::rep> busy = 0;
  std::atomic<Duration::rep> waited = 0;
};

// All that a session needs of the world: the pool, the clock and a thread for parsing. After every
// event the host advances the session and then writes what it queued; no call here calls back.
class Host {
 public:
  // The same for the whole of one event.
  [[nodiscard]] virtual Time now() const = 0;
  // Asks for an event no later than this. Holds until the next event.
  virtual void wake_at(Time time) = 0;

  // A home if one is free. Otherwise the session is given one, or refused, later. `first` is the
  // statement that needs it, if known.
  virtual pool::Backend* borrow_home(const ShapePtr& first) = 0;
  virtual void stop_waiting() = 0;
  // Other clients are waiting for a home.
  virtual bool homes_wanted() = 0;
  // Whether the home counts against the pool's share for slow statements.
  virtual void set_slow(bool slow) = 0;

  // A helper if one is free. Otherwise sees to it that `wanted` are on their way, if it can.
  virtual pool::Backend* borrow_helper(int wanted) = 0;
  [[nodiscard]] virtual bool helpers_coming() const = 0;
  // How many helpers this client may hold now, in fairness to others.
  virtual int helper_share() = 0;
  // How many clients compete for helpers.
  [[nodiscard]] virtual int fanning_clients() const = 0;

  virtual void give_back(pool::Backend& backend, pool::Return how) = 0;
  virtual void cancel(pool::Backend& backend) = 0;

  // Runs `work` on the parser's thread, and then `done` as an event, if the session is still there.
  virtual void in_background(std::function<void()> work, std::function<void()> done) = 0;

 protected:
  ~Host() = default;
};

// A session's collaborators, all of which outlive it.
struct Context {
  Host& host;
  metrics::Metrics& metrics;
  metrics::History& history;
  sql::Scanner& scanner;
  Database& database;
  const std::string& role;
  // Unique among clients, and never zero.
  uint64_t client = 0;
  // Replaced on a reload. `fanout` points into `config`.
  std::shared_ptr<const config::Config> config = nullptr;
  const config::Fanout* fanout = nullptr;
  // Some client may be reading ahead, so writes must be logged.
  bool logs_writes = false;

  [[nodiscard]] bool pools_transactions() const {
    return config->pool.mode == config::PoolMode::transaction;
  }
};

}  // namespace pgfan::relay
