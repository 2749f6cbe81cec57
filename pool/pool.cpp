#include "pool/pool.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "pool/connection.h"
#include "pool/depot.h"

namespace pgfan::pool {
namespace {

// Before the server has accepted a login and said how much room it has.
constexpr int kBlindDials = 4;
// How far down the line a search looks for someone who can use an idle backend.
constexpr size_t kSearchDepth = 32;
// How often the first in line lets others take a backend that it could only close and replace.
constexpr int kMostOvertakes = 16;
// Idle backends of one identity beyond which a new one replaces an old one.
constexpr size_t kSpareIdle = 8;

}  // namespace

Pool::Pool(std::shared_ptr<const Upstream> upstream, Limits limits, metrics::Metrics& metrics)
    : metrics_(metrics), upstream_(std::move(upstream)), limits_(limits) {
  metrics_.max_connections.Set(limits_.max_connections.value_or(0));
}

void Pool::configure(std::shared_ptr<const Upstream> upstream, Limits limits) {
  {
    const std::scoped_lock lock(mutex_);
    limits_ = limits;
    if (*upstream != *upstream_) {
      upstream_ = std::move(upstream);
      for (const auto& [startup, identity] : identities_) {
        identity->verified_at_ = {};
        for (Room* room : identity->rooms()) room->ceiling.reset();
        if (startup.at("user") == upstream_->user()) {
          identity->credentials_ = upstream_->credentials();
        }
      }
    }
  }
  sweep();
}

void Pool::sweep() {
  const std::scoped_lock lock(mutex_);
  const Time now = Clock::now();
  for (const auto& [startup, identity] : identities_) {
    for (Connection* connection : std::vector(identity->idle_.all())) {
      const bool unused = now - connection->idle_since >= limits_.idle_timeout;
      if (unused || is_outdated(*connection, now)) evict(*connection);
    }
  }
  const auto is_unused = [](const auto& entry) { return entry.second.use_count() == 1; };
  std::erase_if(identities_, is_unused);
  std::erase_if(roles_, is_unused);
  std::erase_if(databases_, is_unused);
  update_limit();
  dispatch();
}

void Pool::pause(std::function<void()> done) {
  {
    const std::scoped_lock lock(mutex_);
    if (!on_paused_) on_paused_.emplace();
    on_paused_->push_back(std::move(done));
  }
  sweep();
}

void Pool::resume() {
  const std::scoped_lock lock(mutex_);
  on_paused_.reset();
  dispatch();
}

bool Pool::paused() {
  const std::scoped_lock lock(mutex_);
  return on_paused_.has_value();
}

bool Pool::take_burst(size_t size) {
  const std::scoped_lock lock(mutex_);
  return line_.take_burst(size);
}

std::shared_ptr<Identity> Pool::identity(const protocol::Parameters& startup) {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<Identity>& identity = identities_[startup];
  if (identity) return identity;
  const auto shared = [](std::shared_ptr<Room>& room) {
    return room ? room : room = std::make_shared<Room>();
  };
  identity = std::make_shared<Identity>(startup);
  identity->role_ = shared(roles_[startup.at("user")]);
  identity->database_ = shared(databases_[startup.at("database")]);
  identity->server_ = &server_;
  return identity;
}

std::shared_ptr<const protocol::Parameters> Pool::vouch(const Want& want) {
  const std::scoped_lock lock(mutex_);
  return trusts(want) ? want.identity->greeting_ : nullptr;
}

std::shared_ptr<const protocol::Parameters> Pool::greeting(const Identity& identity) {
  const std::scoped_lock lock(mutex_);
  return identity.greeting_;
}

int Pool::helper_share() {
  const std::scoped_lock lock(mutex_);
  if (!line_.empty() || on_paused_) return 0;
  const int most = std::min(limits_.max_helpers, slow_limit());
  return std::max(std::min(most, 1), most / std::max(1, fanning_.load()));
}

bool Pool::has_waiters() {
  const std::scoped_lock lock(mutex_);
  return !line_.empty() || on_paused_;
}

int Pool::limit() {
  const std::scoped_lock lock(mutex_);
  return limit_locked();
}

int Pool::limit_locked() const {
  return limits_.max_connections.value_or(usable_.value_or(kBlindDials));
}

void Pool::update_limit() {
  int most = 0;
  for (const auto& [startup, identity] : identities_) {
    int ceiling = identity->greeting_ ? server_.ceiling.value_or(0) : 0;
    for (const Room* room : identity->rooms()) {
      if (identity->obeys(*room)) ceiling = std::min(ceiling, room->ceiling.value_or(ceiling));
    }
    most = std::max(most, ceiling);
  }
  if (most > 0) usable_ = most;
  metrics_.max_connections.Set(limit_locked());
}

int Pool::slow_limit() const {
  return std::max(1, static_cast<int>(std::ceil(limit_locked() * limits_.slow_share)));
}

bool Pool::trusts(const Want& want) const {
  const Identity& identity = *want.identity;
  return identity.credentials_ && *identity.credentials_ == *want.credentials &&
         Clock::now() - identity.verified_at_ < kLoginTrust;
}

bool Pool::allows(Claim claim) const {
  if (on_paused_ || (claim.helper && helpers_ >= limits_.max_helpers)) return false;
  return !claim.slow || limits_.slow_share >= 1 || slow_loans_ < slow_limit();
}

const Room* Pool::full_room(const Identity& identity, int reserve) const {
  const Time now = Clock::now();
  for (const Room* room : identity.rooms()) {
    if (identity.obeys(*room) && !room->admits(reserve, now)) return room;
  }
  return limits_.max_connections && server_.open >= *limits_.max_connections ? &server_ : nullptr;
}

bool Pool::is_feeling_its_way(const Identity& identity) {
  return identity.verified_at_ == Time() && identity.dialing_ >= kBlindDials;
}

void Pool::count_dial(Identity& identity, int open, int dialing) {
  identity.open_ += open;
  identity.dialing_ += dialing;
  for (Room* room : identity.rooms()) {
    room->open += open;
    room->dialing += dialing;
  }
}

bool Pool::is_outdated(const Connection& connection, Time now) const {
  const bool surplus =
      limits_.max_connections && server_.open - server_.closing > *limits_.max_connections;
  return on_paused_ || surplus || connection.upstream != upstream_ ||
         now - connection.opened_at >= limits_.max_lifetime;
}

void Pool::count(Claim claim, int change) {
  if (claim.helper) helpers_ += change;
  if (claim.slow) slow_loans_ += change;
}

void Pool::unlist(Connection& connection) {
  connection.identity->idle_.remove(connection);
  --idle_;
}

void Pool::evict(Connection& connection) {
  unlist(connection);
  for (Room* room : connection.identity->rooms()) ++room->closing;
  connection.depot->evict(connection);
}

bool Pool::evict_oldest(const Room& room, Time idle_before) {
  if (idle_ == 0) return false;
  Connection* oldest = nullptr;
  for (const auto& [startup, identity] : identities_) {
    const std::vector<Connection*>& idle = identity->idle_.all();
    if (idle.empty() || idle.front()->idle_since > idle_before) continue;
    if (std::ranges::count(identity->rooms(), &room) == 0) continue;
    oldest = idle.front();
    idle_before = oldest->idle_since;
  }
  if (oldest != nullptr) evict(*oldest);
  return oldest != nullptr;
}

Connection* Pool::take_idle(const Want& want, Claim claim, const Depot& depot) {
  const std::scoped_lock lock(mutex_);
  if (!line_.is_clear_for(claim) || !allows(claim)) return nullptr;
  Connection* connection =
      want.identity->idle_.pick(want, want.exact_name && !claim.helper, &depot);
  if (connection == nullptr || connection->depot != &depot) return nullptr;
  unlist(*connection);
  count(claim, 1);
  return connection;
}

bool Pool::request(const std::shared_ptr<Ticket>& ticket) {
  const std::scoped_lock lock(mutex_);
  if (ticket->use != Use::helper) {
    line_.join(ticket);
    dispatch();
    return true;
  }
  ticket->claim = {.helper = true, .slow = true};
  if (!line_.empty() || !allows(ticket->claim)) return false;
  Connection* idle = ticket->want.identity->idle_.pick(ticket->want, false, ticket->depot);
  if (idle == nullptr) {
    const Room* full = full_room(*ticket->want.identity, kServerReserve);
    // Makes room for the next wave out of what another identity has stopped using.
    if (full != nullptr) evict_oldest(*full, Clock::now() - Room::kTrust);
    if (full != nullptr || is_feeling_its_way(*ticket->want.identity)) return false;
  }
  grant(ticket, idle);
  return true;
}

void Pool::withdraw(Ticket& ticket) {
  const std::scoped_lock lock(mutex_);
  WaitingLine::leave(ticket);
}

// With no connection, grants the right to open one.
void Pool::grant(std::shared_ptr<Ticket> ticket, Connection* connection) {
  WaitingLine::leave(*ticket);
  count(ticket->claim, 1);
  if (connection != nullptr) {
    unlist(*connection);
    connection->depot->hand_over(*connection, std::move(ticket));
    return;
  }
  Identity& identity = *ticket->want.identity;
  if (identity.idle_.all().size() > kSpareIdle) evict(*identity.idle_.all().front());
  count_dial(identity, 1, 1);
  // A client that logged in long ago may hold a secret that has since been replaced.
  auto credentials = ticket->use == Use::login || !identity.credentials_ ? ticket->want.credentials
                                                                         : identity.credentials_;
  Depot& depot = *ticket->depot;
  depot.dial(std::move(ticket), upstream_, std::move(credentials));
}

bool Pool::serve_idle(const std::shared_ptr<Ticket>& ticket) {
  if (ticket->use == Use::login && !trusts(ticket->want)) return false;
  Connection* idle =
      ticket->want.identity->idle_.pick(ticket->want, ticket->want.exact_name, ticket->depot);
  if (idle != nullptr) grant(ticket, idle);
  return idle != nullptr;
}

// Replacing a backend costs as much as a hundred statements, and the first in line will soon get
// one of its own kind back.
bool Pool::serve_alike(Ticket& first) {
  if (first.want.identity->open_ == 0 || first.overtaken >= kMostOvertakes) return false;
  for (const auto& ticket :
       std::ranges::subrange(first.place, first.queue->end()) | std::views::take(kSearchDepth)) {
    if (!serve_idle(std::shared_ptr(ticket))) continue;
    ++first.overtaken;
    return true;
  }
  return false;
}

// Whether nobody in line is free of a limit that holds up this identity.
bool Pool::binds_all(const Room& room, const Identity& identity) const {
  // Another role may be a superuser.
  const bool by_role = &room == identity.database_.get();
  return room.waiting == server_.waiting &&
         (!by_role || identity.role_->waiting == server_.waiting);
}

void Pool::dispatch() {
  if (on_paused_) {
    if (server_.open > 0) return;
    for (const auto& done : std::exchange(*on_paused_, {})) done();
    return;
  }
  if (line_.empty()) return;
  WaitingLine::Cursor cursor;
  // How many of those passed over wait for a closing backend to make room.
  int expecting = 0;
  while (const std::shared_ptr<Ticket> next = line_.next(cursor, allows({.slow = true}))) {
    if (serve_idle(next)) continue;
    const Identity& identity = *next->want.identity;
    if (is_feeling_its_way(identity)) {
      if (std::min(identity.role_->waiting, identity.database_->waiting) == server_.waiting) return;
      cursor.pass(*next);
      continue;
    }
    const Room* full = full_room(identity, 0);
    if (full == nullptr) {
      grant(next, nullptr);
      continue;
    }
    if (idle_ > 0 && serve_alike(*next)) continue;
    if (full->closing > expecting || evict_oldest(*full, Time::max())) {
      ++expecting;
    } else if (binds_all(*full, identity)) {
      return;
    }
    cursor.pass(*next);
  }
}

void Pool::set_slow(Claim& claim, bool slow) {
  const std::scoped_lock lock(mutex_);
  count(claim, -1);
  claim.slow = slow;
  count(claim, 1);
  dispatch();
}

void Pool::end_loan(Claim claim) {
  const std::scoped_lock lock(mutex_);
  count(claim, -1);
  dispatch();
}

bool Pool::put_idle(Connection& connection, Claim claim) {
  const std::scoped_lock lock(mutex_);
  count(claim, -1);
  connection.idle_since = Clock::now();
  if (is_outdated(connection, connection.idle_since)) return false;
  connection.identity->idle_.add(connection);
  ++idle_;
  dispatch();
  return true;
}

bool Pool::remove_idle(Connection& connection) {
  const std::scoped_lock lock(mutex_);
  if (std::ranges::count(connection.identity->idle_.all(), &connection) == 0) return false;
  unlist(connection);
  return true;
}

void Pool::begin_closing(const Identity& identity) {
  const std::scoped_lock lock(mutex_);
  for (Room* room : identity.rooms()) ++room->closing;
}

void Pool::closed(Identity& identity, bool announced) {
  const std::scoped_lock lock(mutex_);
  for (Room* room : identity.rooms()) room->closing -= announced ? 1 : 0;
  count_dial(identity, -1, 0);
  dispatch();
}

bool Pool::dialed(const Ticket& ticket, const Opened& opened,
                  std::shared_ptr<const Credentials> credentials) {
  const std::scoped_lock lock(mutex_);
  Identity& identity = *ticket.want.identity;
  const ServerFacts& facts = opened.server;
  const Time now = identity.verified_at_ = Clock::now();
  count_dial(identity, 0, -1);
  identity.credentials_ = std::move(credentials);
  identity.greeting_ = std::make_shared<const protocol::Parameters>(opened.reported);
  const int free = facts.free_connections.value_or(kServerReserve + 1);
  server_.learn(free, now);
  identity.role_->learn(facts.free_for_role, now);
  identity.obeys_database_ = !facts.is_superuser;
  if (identity.obeys_database_) identity.database_->learn(facts.free_in_database, now);
  update_limit();
  const bool is_only_one = server_.open - server_.dialing == 1;
  dispatch();
  // A superuser gets in on the connections that the server reserves for emergencies.
  if (ticket.use != Use::helper) return free >= 0 || is_only_one;
  return std::min({free, facts.free_for_role.value_or(free),
                   facts.free_in_database.value_or(free)}) >= kServerReserve;
}

bool Pool::dial_failed(const Ticket& ticket, const protocol::Error& error) {
  const std::scoped_lock lock(mutex_);
  Identity& identity = *ticket.want.identity;
  count_dial(identity, -1, -1);
  count(ticket.claim, -1);
  // The words may be translated, but the routine is not.
  Room* full = &server_;
  if (error.get('R') == "InitializeSessionUserId") full = identity.role_.get();
  if (error.get('R') == "CheckMyDatabase") full = identity.database_.get();
  // With none of the pool's own to wait for, only the server can say when there is room.
  const bool worth_waiting = error.sqlstate() == "53300" && full->open > 0;
  if (worth_waiting) {
    full->ceiling = full->open;
    full->checked_at = Clock::now();
    if (full == identity.database_.get()) identity.obeys_database_ = true;
  } else {
    identity.verified_at_ = {};
  }
  dispatch();
  return worth_waiting;
}

}  // namespace pgfan::pool
