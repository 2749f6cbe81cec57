#include "proxy/service.h"

#include <algorithm>
#include <future>

#include "proxy/worker/worker.h"

namespace pgfan {
namespace {

pool::Limits limits_of(const config::Config& config) {
  const config::Pool& pool = config.pool;
  return {.max_connections = pool.max_connections,
          .max_helpers = pool.max_helpers,
          .slow_share = pool.mode == config::PoolMode::transaction ? pool.slow_share : 1,
          .idle_timeout = pool.idle_timeout,
          .max_lifetime = pool.max_lifetime};
}

}  // namespace

struct Service::Parts {
  // Runs `task` on every worker's thread.
  void broadcast(const std::function<void(worker::Worker&)>& task) {
    for (worker::Worker& worker : workers) worker.loop.post([&worker, task] { task(worker); });
  }

  // Passes on what `task` throws.
  static void await(worker::Worker& worker, const std::function<void()>& task) {
    const auto packaged = std::make_shared<std::packaged_task<void()>>(task);
    std::future<void> done = packaged->get_future();
    worker.loop.post([packaged] { (*packaged)(); });
    done.get();
  }

  worker::Commons commons;
  std::deque<worker::Worker> workers = {};
  size_t adopted = 0;
  std::mutex mutex = {};
  std::shared_ptr<const config::Config> config;
};

Service::Service(std::shared_ptr<const config::Config> config, metrics::Metrics& metrics,
                 metrics::History& history, AdminHandler admin)
    : parts_(new Parts{.commons = {metrics, history, std::move(admin),
                                   pool::Pool(config->upstream, limits_of(*config), metrics)},
                       .config = config}) {
  for (int count = 0; count < config->threads; ++count) {
    parts_->workers.emplace_back(parts_->commons, config);
  }
  worker::Worker& first = parts_->workers.front();
  first.loop.post([&first] { first.sweep_pool(); });
}

// Workers hand each other connections, so none is taken apart while another runs.
Service::~Service() {
  for (worker::Worker& worker : parts_->workers) worker.stop();
  parts_->commons.parser.reset();
  for (worker::Worker& worker : parts_->workers) worker.clear();
}

void Service::on_first_worker(const std::function<void(protocol::Loop&)>& task) {
  worker::Worker& first = parts_->workers.front();
  Parts::await(first, [&] { task(first.loop); });
}

void Service::adopt(int socket) {
  worker::Worker& worker = parts_->workers[parts_->adopted++ % parts_->workers.size()];
  if (&worker == &parts_->workers.front()) return worker.adopt(socket);
  worker.loop.post([&worker, socket] { worker.adopt(socket); });
}

void Service::cancel(const protocol::CancelKey& key, std::function<void()> done) {
  parts_->commons.cancel(key, std::move(done));
}

void Service::reload(std::shared_ptr<const config::Config> config) {
  const std::scoped_lock lock(parts_->mutex);
  const auto previous = std::exchange(parts_->config, config);
  parts_->commons.pool.configure(config->upstream, limits_of(*config));
  const bool verdicts_hold = previous->safe_functions == config->safe_functions &&
                             *previous->upstream == *config->upstream;
  // Once every worker has the new list, so that no verdict is made again from the old one.
  const std::shared_ptr<void> forget(nullptr, [this, verdicts_hold](void*) {
    if (verdicts_hold) return;
    for (relay::Database* database : parts_->commons.directory.databases()) {
      database->shapes.forget_all();
    }
  });
  parts_->broadcast([config, forget](worker::Worker& worker) { worker.reconfigure(config); });
}

void Service::drain(std::function<void()> done) {
  const std::shared_ptr<void> last(nullptr, [done = std::move(done)](void*) { done(); });
  parts_->broadcast([last](worker::Worker& worker) { worker.drain(last); });
}

void Service::pause(std::function<void()> done) {
  parts_->commons.pool.pause(std::move(done));
}

void Service::resume() {
  parts_->commons.pool.resume();
}

metrics::Snapshot Service::snapshot() {
  constexpr size_t kHomebodies = 20;
  metrics::Snapshot snapshot;
  for (worker::Worker& worker : parts_->workers) {
    Parts::await(worker, [&] { worker.describe(snapshot); });
  }
  for (relay::Database* database : parts_->commons.directory.databases()) {
    snapshot.databases.push_back({database->name, database->transactions, database->statements,
                                  database->bytes_received, database->bytes_sent,
                                  Duration(database->busy), Duration(database->waited)});
    database->shapes.list_homebodies(snapshot.homebodies, kHomebodies);
  }
  std::ranges::stable_sort(snapshot.homebodies, std::greater(),
                           &metrics::Snapshot::Homebody::count);
  snapshot.homebodies.resize(std::min(kHomebodies, snapshot.homebodies.size()));
  snapshot.max_connections = parts_->commons.pool.limit();
  snapshot.paused = parts_->commons.pool.paused();
  const std::scoped_lock lock(parts_->mutex);
  snapshot.transaction_mode = parts_->config->pool.mode == config::PoolMode::transaction;
  return snapshot;
}

}  // namespace pgfan
