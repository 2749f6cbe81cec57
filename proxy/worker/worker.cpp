#include "proxy/worker/worker.h"

#include <spdlog/spdlog.h>

#include <algorithm>

namespace pgfan::worker {
namespace {

constexpr std::string_view kAdminDatabase = "pgfan";

}  // namespace

void Commons::cancel(const protocol::CancelKey& key, std::function<void()> done) {
  const auto address = directory.find(key);
  if (!address) return done();
  address->worker->loop.post([target = *address, done = std::move(done)] {
    if (Client* client = target.worker->find(target.client)) client->cancel();
    done();
  });
}

Worker::Worker(Commons& shared, std::shared_ptr<const config::Config> initial)
    : commons(shared), config(std::move(initial)), thread_([this] {
        depot_.emplace(loop, commons.pool, commons.metrics);
        loop.run();
      }) {}

Worker::~Worker() = default;

void Worker::stop() {
  loop.stop();
  thread_.join();
}

void Worker::clear() {
  handshakes_.clear();
  lookups_.clear();
  clients_.clear();
}

void Worker::sweep_pool() {
  constexpr Duration kEvery = std::chrono::milliseconds(250);
  if (!sweeper_) sweeper_.emplace(loop, [this] { sweep_pool(); });
  commons.pool.sweep();
  sweeper_->start(kEvery);
}

void Worker::adopt(int socket) {
  const uint64_t id = ++commons.last_client;
  auto lookup = [this](std::string role, const std::string& /*database*/,
                       login::LookupReply reply) {
    look_up({config->login->auth_query(), {std::move(role)}}, std::move(reply));
  };
  handshakes_[id] = std::make_unique<login::Handshake>(
      loop, socket, [this] { return config->login; }, std::move(lookup),
      [this, id](login::Outcome&& outcome) { on_handshake(id, std::move(outcome)); });
}

void Worker::look_up(protocol::Command command, login::LookupReply reply) {
  const auto place = lookups_.emplace(lookups_.end());
  place->emplace(loop, commons.pool, *depot_, *config->upstream, std::move(command),
                 config->login->settings().login_timeout,
                 [this, place, reply = std::move(reply)](auto result) {
                   loop.defer([this, place] { lookups_.erase(place); });
                   reply(std::move(result));
                 });
}

void Worker::on_handshake(uint64_t id, login::Outcome outcome) {
  if (const auto* key = std::get_if<protocol::CancelKey>(&outcome)) return route_cancel(id, *key);
  const auto finished = handshakes_.extract(id);
  if (auto* admission = std::get_if<login::Admission>(&outcome)) {
    return admit(id, std::move(*admission));
  }
  const auto& refused = std::get<login::Refused>(outcome);
  if (refused.cause.empty()) return;
  spdlog::warn("login from {} failed: {}", refused.peer, refused.cause);
  commons.metrics.login_failures.Increment();
}

// The sender takes the close of its socket to mean that the cancel has landed.
void Worker::route_cancel(uint64_t handshake, const protocol::CancelKey& key) {
  commons.cancel(
      key, [this, handshake] { loop.post([this, handshake] { handshakes_.erase(handshake); }); });
}

void Worker::admit(uint64_t id, login::Admission admission) {
  if (admission.startup.at("database") == kAdminDatabase) return admit_admin(std::move(admission));
  const bool room = ++commons.clients <= config->pool.max_clients;
  Client& client = *(clients_[id] = std::make_unique<Client>(*this, id, std::move(admission)));
  client.start(room);
}

void Worker::admit_admin(login::Admission admission) {
  if (!admission.credentials->is_passwordless()) return commons.admin(std::move(admission));
  look_up({"select $1::pg_catalog.text", {""}},
          [this, waiting = std::make_shared<login::Admission>(std::move(admission))](auto result) {
            const auto* error = std::get_if<protocol::Error>(&result);
            if (error == nullptr) return commons.admin(std::move(*waiting));
            error->encode(waiting->stream->output());
            waiting->stream->flush();
            commons.metrics.login_failures.Increment();
          });
}

Client* Worker::find(uint64_t id) {
  const auto found = clients_.find(id);
  return found == clients_.end() ? nullptr : found->second.get();
}

void Worker::remove(uint64_t id) {
  --commons.clients;
  loop.defer([this, id] {
    clients_.erase(id);
    if (clients_.empty()) on_drained_.reset();
  });
}

bool Worker::anyone_reads_ahead() const {
  return config->fanout.read_ahead || std::ranges::any_of(config->rules, [](const auto& rule) {
           return rule.fanout.read_ahead;
         });
}

void Worker::reconfigure(std::shared_ptr<const config::Config> next) {
  config = std::move(next);
  for (const auto& [id, client] : clients_) client->reconfigure();
}

void Worker::drain(std::shared_ptr<void> done) {
  draining_ = true;
  if (!clients_.empty()) on_drained_ = std::move(done);
  for (const auto& [id, client] : clients_) client->drain();
}

void Worker::describe(metrics::Snapshot& snapshot) {
  for (const auto& [id, client] : clients_) {
    if (auto described = client->describe()) snapshot.clients.push_back(std::move(*described));
  }
  depot_->list(snapshot.backends);
}

}  // namespace pgfan::worker
