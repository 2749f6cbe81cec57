#include "pool/depot.h"

#include <spdlog/spdlog.h>

#include "pool/cancel.h"

namespace pgfan::pool {

using metrics::BackendState;

void Depot::later(std::function<void()> task) {
  if (std::this_thread::get_id() == thread_) return loop_.defer(std::move(task));
  loop_.post(std::move(task));
}

void Depot::set_state(Connection& connection, BackendState state) {
  metrics_.backends[std::exchange(connection.state, state)].Decrement();
  metrics_.backends[state].Increment();
}

void Depot::lend(Connection& connection, Claim claim, Borrower& borrower) {
  connection.claim = claim;
  connection.borrower = &borrower;
  set_state(connection, claim.helper ? BackendState::helper : BackendState::home);
}

Connection* Depot::borrow_now(const Want& want, Claim claim, Borrower& borrower) {
  Connection* connection = pool_.take_idle(want, claim, *this);
  if (connection != nullptr) lend(*connection, claim, borrower);
  return connection;
}

std::shared_ptr<Ticket> Depot::request(const Want& want, Use use, Borrower& borrower,
                                       std::shared_ptr<const std::atomic<Duration>> expected) {
  auto ticket = std::make_shared<Ticket>(Ticket{want, use, std::move(expected), this, &borrower});
  return pool_.request(ticket) ? ticket : nullptr;
}

void Depot::withdraw(Ticket& ticket) {
  ticket.borrower = nullptr;
  pool_.withdraw(ticket);
}

void Depot::hand_over(Connection& connection, std::shared_ptr<Ticket> ticket) {
  later([this, &connection, ticket = std::move(ticket)] {
    Depot& target = *ticket->depot;
    if (connection.backend.conversation.lost()) {
      connection.claim = ticket->claim;
      close(connection, Return::close);
      target.later([&target, ticket] { target.retry(ticket); });
    } else if (&target == this) {
      deliver(connection, ticket);
    } else {
      connection.stream->leave_loop();
      target.later(
          [&target, ticket, moved = std::move(connections_.extract(&connection).mapped())] {
            moved->depot = &target;
            moved->stream->join_loop(target.loop_);
            target.connections_[moved.get()] = moved;
            target.deliver(*moved, ticket);
          });
    }
  });
}

void Depot::deliver(Connection& connection, const std::shared_ptr<Ticket>& ticket) {
  Borrower* borrower = std::exchange(ticket->borrower, nullptr);
  connection.claim = ticket->claim;
  if (borrower == nullptr) return shelve(connection);
  lend(connection, ticket->claim, *borrower);
  borrower->on_lent(connection, ticket->use);
}

void Depot::retry(const std::shared_ptr<Ticket>& ticket) {
  if (ticket->borrower == nullptr || pool_.request(ticket)) return;
  refuse(ticket, protocol::Error::fatal("53300", "no backend to spare"));
}

void Depot::refuse(const std::shared_ptr<Ticket>& ticket, const protocol::Error& error) {
  if (Borrower* borrower = std::exchange(ticket->borrower, nullptr)) {
    borrower->on_refused(error, ticket->use);
  }
}

void Depot::dial(std::shared_ptr<Ticket> ticket, std::shared_ptr<const Upstream> upstream,
                 std::shared_ptr<const Credentials> credentials) {
  auto on_result = [=, this](Dial::Result result) {
    const std::unique_ptr<Dial> finished = std::move(dials_.extract(ticket.get()).mapped());
    if (const auto* error = std::get_if<protocol::Error>(&result)) {
      return on_dial_failed(ticket, *error);
    }
    metrics_.backend_connects.Increment();
    auto& opened = std::get<Opened>(result);
    const bool welcome = pool_.dialed(*ticket, opened, credentials);
    auto connection =
        std::make_shared<Connection>(std::move(opened), ticket->want, upstream, *this);
    connections_[connection.get()] = connection;
    if (welcome) return deliver(*connection, ticket);
    connection->claim = ticket->claim;
    close(*connection, Return::close);
    retry(ticket);
  };
  later([=, this] {
    metrics_.backends[BackendState::connecting].Increment();
    protocol::Parameters startup = ticket->want.identity->startup;
    startup.erase(Identity::kPrivate);
    const std::string& name = ticket->want.application_name;
    if (!name.empty()) startup["application_name"] = name;
    dials_[ticket.get()] =
        std::make_unique<Dial>(loop_, upstream, std::move(startup), credentials, on_result);
  });
}

void Depot::on_dial_failed(const std::shared_ptr<Ticket>& ticket, const protocol::Error& error) {
  metrics_.backends[BackendState::connecting].Decrement();
  metrics_.backend_failures.Increment();
  if (pool_.dial_failed(*ticket, error)) return retry(ticket);
  spdlog::warn("cannot open a backend: {}", error.message());
  refuse(ticket, error);
}

void Depot::evict(Connection& connection) {
  later([this, &connection] { hang_up(connection, Return::close); });
}

void Depot::give_back(Connection& connection, Return how) {
  Conversation& conversation = connection.backend.conversation;
  conversation.set_listener(nullptr);
  connection.borrower = nullptr;
  connection.backend.paused = false;
  // A Sync would commit what the client left unfinished.
  const bool resettable =
      conversation.drained() && conversation.synced() && !connection.has_login_trigger;
  if (conversation.lost()) {
    metrics_.backend_failures.Increment();
    const protocol::Parameters& startup = connection.identity->startup;
    spdlog::warn("lost backend {} of {} on {} while it was in use", connection.backend.pid,
                 startup.at("user"), startup.at("database"));
  }
  if (how == Return::abort || how == Return::close || conversation.lost() ||
      connection.backend.told_to_leave || (how == Return::reset && !resettable)) {
    return close(connection, how);
  }
  if (how == Return::reset) reset(connection);
  connection.flush();
  if (conversation.drained() && connection.backend.cancels_in_flight == 0) {
    return shelve(connection);
  }
  set_state(connection, BackendState::resetting);
  connection.timer = std::make_unique<protocol::Timer>(
      loop_, [this, &connection] { close(connection, Return::abort); });
  connection.timer->start(kDeadline);
}

void Depot::reset(Connection& connection) {
  Backend& backend = connection.backend;
  Conversation& conversation = backend.conversation;
  if (conversation.status() != 'I') conversation.query("rollback", Route::hidden);
  conversation.run_unnamed("discard all", Route::hidden, [&conversation](const Answer& answer) {
    if (!answer.ok()) conversation.lose(answer.error);
  });
  // Having used a temporary table, it would keep the schema and refuse a change of temp_buffers.
  constexpr uint32_t kMyTempSchema = 2854;
  conversation.call(kMyTempSchema, [&connection](const Answer& answer) {
    if (answer.value() != "0") connection.lendable = false;
  });
  backend.residue = {};
  backend.application_name = backend.login_name;
}

void Depot::shelve(Connection& connection) {
  const Conversation& conversation = connection.backend.conversation;
  connection.timer.reset();
  if (!connection.lendable || conversation.lost() || !conversation.idle() ||
      conversation.may_owe_ready()) {
    return close(connection, Return::close);
  }
  set_state(connection, BackendState::idle);
  if (!pool_.put_idle(connection, std::exchange(connection.claim, {}))) {
    close(connection, Return::close);
  }
}

void Depot::on_progress(Connection& connection) {
  const Conversation& conversation = connection.backend.conversation;
  if (connection.borrower != nullptr) return connection.borrower->on_progress();
  if (connection.state == BackendState::resetting) {
    const bool finished = conversation.drained() && connection.backend.cancels_in_flight == 0;
    if (finished || conversation.lost()) shelve(connection);
  } else if (connection.state == BackendState::idle && conversation.lost()) {
    connection.stream->set_reading(false);
    if (pool_.remove_idle(connection)) close(connection, Return::close);
  }
}

void Depot::cancel(Connection& connection) {
  ++connection.backend.cancels_in_flight;
  // The count keeps the connection on this thread.
  const std::weak_ptr<Connection> weak = connections_.at(&connection);
  send_cancel(loop_, connection.cancel_target, [this, weak](bool delivered) {
    const std::shared_ptr<Connection> cancelled = weak.lock();
    if (!cancelled || cancelled->state == BackendState::closing) return;
    --cancelled->backend.cancels_in_flight;
    // One that was not seen to land could still hit the backend's next user.
    if (!delivered) cancelled->lendable = false;
    on_progress(*cancelled);
  });
}

void Depot::close(Connection& connection, Return how) {
  const Conversation& conversation = connection.backend.conversation;
  connection.runs_on = how != Return::abort && !conversation.lost() && !conversation.drained();
  if (!connection.runs_on) pool_.begin_closing(*connection.identity);
  pool_.end_loan(std::exchange(connection.claim, {}));
  hang_up(connection, how);
}

// The connection counts against the limit until the server has let go of it.
void Depot::hang_up(Connection& connection, Return how) {
  constexpr Duration kCancelAgain = std::chrono::milliseconds(250);
  set_state(connection, BackendState::closing);
  const Conversation& conversation = connection.backend.conversation;
  if (conversation.lost()) return destroy(connection);
  const bool abort = how == Return::abort;
  // Otherwise the last message may be only half sent.
  if (abort || conversation.drained()) protocol::Writer(connection.stream->output(), 'X').bytes({});
  connection.flush();
  connection.stream->end_output();
  if (abort) cancel(connection);
  if (connection.runs_on) return connection.timer.reset();
  const Time deadline = Clock::now() + kDeadline;
  // The server ignores a cancel that arrives between two messages.
  connection.timer = std::make_unique<protocol::Timer>(loop_, [=, this, &connection] {
    if (Clock::now() >= deadline) return destroy(connection);
    if (abort) cancel(connection);
    connection.timer->start(kCancelAgain);
  });
  connection.timer->start(kCancelAgain);
}

void Depot::destroy(Connection& connection) {
  auto entry = connections_.extract(&connection);
  if (entry.empty()) return;
  connection.timer.reset();
  loop_.defer([this, doomed = std::move(entry.mapped())]() mutable {
    const std::shared_ptr<Identity> identity = doomed->identity;
    const bool announced = !doomed->runs_on;
    doomed.reset();
    metrics_.backends[BackendState::closing].Decrement();
    pool_.closed(*identity, announced);
  });
}

void Depot::list(std::vector<metrics::Snapshot::Backend>& backends) const {
  for (const auto& [connection, owner] : connections_) {
    const protocol::Parameters& startup = connection->identity->startup;
    backends.push_back({.database = startup.at("database"),
                        .role = startup.at("user"),
                        .application_name = connection->backend.application_name,
                        .state = connection->state,
                        .pid = connection->backend.pid,
                        .tls = connection->stream->is_tls(),
                        .connected_at = connection->opened_at});
  }
}

}  // namespace pgfan::pool
