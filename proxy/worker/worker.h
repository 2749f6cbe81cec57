#pragma once

#include <absl/container/flat_hash_map.h>

#include <atomic>
#include <list>
#include <memory>
#include <thread>

#include "proxy/login/handshake.h"
#include "proxy/sql/parser_thread.h"
#include "proxy/worker/client.h"
#include "proxy/worker/directory.h"
#include "proxy/worker/lookup.h"

namespace pgfan::worker {

// What all workers share.
struct Commons {
  // Any thread. `done` runs, on any thread, once the client has been told or found to be gone.
  void cancel(const protocol::CancelKey& key, std::function<void()> done);

  metrics::Metrics& metrics;
  metrics::History& history;
  std::function<void(login::Admission)> admin;
  pool::Pool pool;
  Directory directory = {};
  std::unique_ptr<sql::ParserThread> parser = std::make_unique<sql::ParserThread>();
  std::atomic<uint64_t> last_client = 0;
  std::atomic<int> clients = 0;
};

// One thread, its event loop and its clients. Call it only on that thread, through `loop`.
class Worker {
 public:
  Worker(Commons& shared, std::shared_ptr<const config::Config> initial);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  // From the thread that made it: first for every worker stop(), then for every worker clear().
  void stop();
  void clear();

  void adopt(int socket);
  void reconfigure(std::shared_ptr<const config::Config> next);
  // `done` is let go once no client is left.
  void drain(std::shared_ptr<void> done);
  void describe(metrics::Snapshot& snapshot);
  // Makes this the worker that has the pool retire old connections.
  void sweep_pool();

  // For its clients.
  pool::Depot& depot() { return *depot_; }
  [[nodiscard]] bool draining() const { return draining_; }
  [[nodiscard]] bool anyone_reads_ahead() const;
  Client* find(uint64_t id);
  // Later, from the loop.
  void remove(uint64_t id);

  Commons& commons;
  std::shared_ptr<const config::Config> config;
  protocol::Loop loop;
  sql::Scanner scanner;

 private:
  void on_handshake(uint64_t id, login::Outcome outcome);
  void route_cancel(uint64_t handshake, const protocol::CancelKey& key);
  void admit(uint64_t id, login::Admission admission);
  void admit_admin(login::Admission admission);
  void look_up(protocol::Command command, login::LookupReply reply);

  std::optional<pool::Depot> depot_;
  absl::flat_hash_map<uint64_t, std::unique_ptr<login::Handshake>> handshakes_;
  absl::flat_hash_map<uint64_t, std::unique_ptr<Client>> clients_;
  std::list<std::optional<Lookup>> lookups_;
  std::optional<protocol::Timer> sweeper_;
  std::shared_ptr<void> on_drained_;
  bool draining_ = false;
  std::thread thread_;
};

}  // namespace pgfan::worker
