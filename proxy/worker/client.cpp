#include "proxy/worker/client.h"

#include <malloc.h>
#include <spdlog/spdlog.h>

#include "proxy/worker/worker.h"

namespace pgfan::worker {
namespace {

using protocol::Error;

// After this much, a server would have noticed that its client is gone.
constexpr size_t kMostOrphanedOutput = size_t{64} << 10U;

pool::Want want_of(Worker& worker, uint64_t id, login::Admission& admission) {
  auto name = admission.startup.extract("application_name");
  return {.identity = worker.commons.pool.identity(admission.startup),
          .credentials = std::move(admission.credentials),
          .application_name = name ? std::move(name.mapped()) : "",
          .exact_name = worker.config->pool.mode == config::PoolMode::session,
          .client = id};
}

}  // namespace

Client::Client(Worker& worker, uint64_t id, login::Admission admission)
    : worker_(worker),
      stream_(std::move(admission.stream)),
      loans_(worker.commons.pool, worker.depot(), *this, want_of(worker, id, admission)),
      arrival_(new Arrival{std::move(admission.early_bytes), admission.cancel_secret_size}),
      peer_(std::move(admission.peer)) {
  stream_->set_listener(this);
}

Client::~Client() {
  close();
}

Time Client::now() const {
  if (!now_) now_ = Clock::now();
  return *now_;
}

const std::string& Client::parameter(const char* name) const {
  return loans_.want().identity->startup.at(name);
}

void Client::start(bool room) {
  if (!room) {
    refuse(Error::fatal("53300", "sorry, too many clients already")
               .with_hint("Raise pool.max_clients in pgfan's config."));
    return pump();
  }
  const auto greeting = worker_.commons.pool.vouch(loans_.want());
  const bool needs_home = worker_.config->pool.mode == config::PoolMode::session;
  if (greeting && !needs_home) {
    greet(*greeting, nullptr);
  } else if (pool::Backend* home =
                 loans_.borrow_home(greeting ? pool::Use::home : pool::Use::login, nullptr)) {
    greet(home->conversation.reported(), home);
  } else {
    begin_wait();
  }
  pump();
}

void Client::greet(protocol::Parameters parameters, pool::Backend* home) {
  Commons& commons = worker_.commons;
  pool::Want& want = loans_.want();
  if (home == nullptr) {
    parameters["application_name"] = want.application_name;
  }
  cancel_key_ = commons.directory.enrol(home != nullptr ? home->pid : 0,
                                        arrival_->cancel_secret_size, {&worker_, want.client});
  protocol::encode_greeting(stream_->output(), parameters, cancel_key_);
  context_.emplace(relay::Context{*this, commons.metrics, commons.history, worker_.scanner,
                                  commons.directory.database(parameter("database")),
                                  parameter("user"), want.client});
  session_.emplace(*context_, stream_->output(), want.identity->startup, parameters);
  configure();
  stage_ = Stage::serving;
  commons.metrics.logins.Increment();
  commons.metrics.clients.Increment();
  if (home != nullptr) session_->on_home(*home);
  if (worker_.draining()) session_->drain();
  session_->on_bytes(std::exchange(arrival_, nullptr)->early_bytes);
}

void Client::configure() {
  const config::Config& config = *worker_.config;
  context_->config = worker_.config;
  context_->fanout =
      &config.fanout_for(context_->role, context_->database.name, session_->application_name());
  context_->logs_writes = worker_.anyone_reads_ahead();
  if (context_->fanout->read_ahead) {
    session_->set_predictor(
        worker_.commons.directory.predictor(context_->database.name, context_->role));
  }
}

void Client::reconfigure() {
  if (session_) configure();
}

void Client::refuse(const Error& error) {
  spdlog::warn("login of {} to {} from {} failed: {}", parameter("user"), parameter("database"),
               peer_, error.message());
  worker_.commons.metrics.login_failures.Increment();
  protocol::Writer(stream_->output(), 'R').u32(0);
  error.encode(stream_->output());
  stage_ = Stage::closing;
}

void Client::begin_wait() {
  waiting_since_ = now();
  worker_.commons.metrics.clients_waiting.Increment();
}

void Client::end_wait() {
  if (!waiting_since_) return;
  const Duration waited = now() - *std::exchange(waiting_since_, std::nullopt);
  worker_.commons.metrics.clients_waiting.Decrement();
  timer_.reset();
  timer_due_ = Time::max();
  // What a burst of waiting clients held goes back to the system once it is over.
  constexpr size_t kBurst = 500;
  if (worker_.commons.pool.take_burst(kBurst)) malloc_trim(0);
  worker_.commons.metrics.pool_wait.Observe(metrics::seconds(waited));
  if (context_) context_->database.waited.fetch_add(waited.count(), std::memory_order_relaxed);
}

pool::Backend* Client::borrow_home(const relay::ShapePtr& first) {
  using Expected = std::shared_ptr<const std::atomic<Duration>>;
  pool::Backend* home =
      loans_.borrow_home(pool::Use::home, first ? Expected(first, &first->time) : nullptr);
  if (home == nullptr) begin_wait();
  return home;
}

bool Client::homes_wanted() {
  return worker_.commons.pool.has_waiters();
}

int Client::fanning_clients() const {
  return worker_.commons.pool.fanning();
}

void Client::stop_waiting() {
  loans_.stop_waiting();
  end_wait();
}

void Client::on_lent(pool::Connection& connection, pool::Use use) {
  loans_.on_lent(connection, use);
  if (use != pool::Use::helper) end_wait();
  if (use == pool::Use::helper) {
    // The session takes it as it advances.
  } else if (session_) {
    session_->on_home(connection.backend);
  } else if (worker_.config->pool.mode == config::PoolMode::session) {
    greet(connection.backend.conversation.reported(), &connection.backend);
  } else {
    loans_.give_back(connection.backend, pool::Return::as_is);
    greet(*worker_.commons.pool.greeting(*loans_.want().identity), nullptr);
  }
  pump();
}

void Client::on_refused(const Error& error, pool::Use use) {
  loans_.on_refused(use);
  if (use != pool::Use::helper) {
    end_wait();
    session_ ? session_->on_no_home(error) : refuse(error);
  }
  pump();
}

void Client::on_timer() {
  timer_due_ = Time::max();
  if (stage_ == Stage::closing) return close();
  if (!waiting_since_ || now() < *waiting_since_ + worker_.config->pool.wait_timeout) return pump();
  loans_.stop_waiting();
  worker_.commons.metrics.pool_timeouts.Increment();
  spdlog::warn("{} on {} from {} timed out waiting for a backend", parameter("user"),
               parameter("database"), peer_);
  on_refused(
      Error::fatal("53300", "pgfan timed out waiting for a backend connection")
          .with_detail(worker_.commons.pool.paused() ? "The pool is paused."
                                                     : "All are in use, or the server is full.")
          .with_hint("See pool.max_connections and pool.wait_timeout in pgfan's config."),
      pool::Use::home);
}

void Client::in_background(std::function<void()> work, std::function<void()> done) {
  auto resume = [worker = &worker_, id = loans_.want().client, done = std::move(done)] {
    Client* client = worker->find(id);
    if (client == nullptr || !client->session_) return;
    done();
    client->pump();
  };
  worker_.commons.parser->submit([work = std::move(work), resume, loop = &worker_.loop]() mutable {
    std::exchange(work, nullptr)();
    loop->post(std::move(resume));
  });
}

void Client::on_bytes(std::string_view bytes) {
  if (session_) {
    context_->database.bytes_received.fetch_add(bytes.size(), std::memory_order_relaxed);
    session_->on_bytes(bytes);
  } else if (arrival_) {
    arrival_->early_bytes.append(bytes);
  }
  last_request_at_ = now();
  pump();
}

void Client::on_end_of_input() {
  if (stage_ == Stage::logging_in) return close();
  if (session_) session_->on_end_of_input();
  pump();
}

void Client::on_broken(std::string_view /*cause*/) {
  if (stage_ != Stage::serving) return close();
  stage_ = Stage::orphaned;
  session_->on_broken();
  pump();
}

void Client::cancel() {
  if (!session_) return;
  worker_.commons.metrics.cancels.Increment();
  session_->on_cancel();
  pump();
}

void Client::drain() {
  if (session_) session_->drain();
  if (stage_ == Stage::logging_in) {
    stop_waiting();
    refuse(Error::fatal("57P03", "pgfan is shutting down"));
  }
  pump();
}

// True if the session may have been waiting for the room that this made.
bool Client::flush_output() {
  protocol::Buffer& output = stream_->output();
  const size_t before = output.size();
  if (before == 0) return false;
  if (stage_ == Stage::orphaned) {
    orphaned_output_ += before;
    output.clear();
    return true;
  }
  if (context_ && before > unsent_) {
    context_->database.bytes_sent.fetch_add(before - unsent_, std::memory_order_relaxed);
  }
  stream_->flush();
  unsent_ = output.size();
  return before >= relay::Outbox::kHighWater && unsent_ < relay::Outbox::kHighWater;
}

void Client::pump() {
  if (stage_ == Stage::closed) return;
  wake_at_ = Time::max();
  if (stream_->output().size() >= relay::Outbox::kHighWater) flush_output();
  for (bool again = true; again && orphaned_output_ < kMostOrphanedOutput;) {
    if (session_) session_->advance();
    again = loans_.flush();
    again = flush_output() || again;
  }
  if (orphaned_output_ >= kMostOrphanedOutput) return close();
  if (session_ && session_->ended()) stage_ = Stage::closing;
  if (stage_ == Stage::closing && stream_->output().empty()) return close();
  if (!session_ || !session_->in_episode()) loans_.stop_fanning();
  loans_.obey_pauses();
  stream_->set_reading(session_ ? session_->wants_bytes()
                                : arrival_->early_bytes.size() < relay::Inbox::kEnough);
  set_timer();
  now_.reset();
}

// A timer that fires too early does no harm, so it is only ever moved forward.
void Client::set_timer() {
  if (waiting_since_) wake_at(*waiting_since_ + worker_.config->pool.wait_timeout);
  if (stage_ == Stage::closing) {
    wake_at_ = now() + kLinger;
    timer_due_ = Time::max();
  }
  if (wake_at_ >= timer_due_) return;
  if (!timer_) timer_ = std::make_unique<protocol::Timer>(worker_.loop, [this] { on_timer(); });
  timer_due_ = wake_at_;
  timer_->start(std::max(wake_at_ - now(), Duration::zero()));
}

void Client::close() {
  if (std::exchange(stage_, Stage::closed) == Stage::closed) return;
  stream_->set_reading(false);
  timer_.reset();
  session_.reset();
  end_wait();
  loans_.end();
  if (context_) {
    worker_.commons.directory.strike(cancel_key_);
    worker_.commons.metrics.clients.Decrement();
  }
  worker_.remove(loans_.want().client);
}

std::optional<metrics::Snapshot::Client> Client::describe() const {
  if (stage_ > Stage::serving) return std::nullopt;
  const pool::Backend* home = session_ ? session_->home() : nullptr;
  return metrics::Snapshot::Client{
      .database = parameter("database"),
      .role = parameter("user"),
      .application_name = session_ ? session_->application_name() : loans_.want().application_name,
      .peer = peer_,
      .tls = stream_->is_tls(),
      .connected_at = connected_at_,
      .last_request_at = last_request_at_,
      .waiting_since = waiting_since_,
      .home_pid = home != nullptr ? home->pid : 0,
      .helpers = loans_.helpers(),
      .pinned = session_ ? session_->pin() : std::nullopt};
}

}  // namespace pgfan::worker
