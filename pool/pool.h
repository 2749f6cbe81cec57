#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "metrics/metrics.h"
#include "pool/dial.h"
#include "pool/waiting_line.h"

namespace pgfan::pool {

struct Limits {
  std::optional<int> max_connections;
  int max_helpers = 0;
  // One where no statement is told from another.
  double slow_share = 1;
  Duration idle_timeout{};
  Duration max_lifetime{};
};

// Decides who gets which backend, for all threads. It owns no connection and touches no socket: it
// keeps the counts and queues, and tells the depots what to hand over, open and close.
class Pool {
 public:
  // For so long, one login accepted by the server stands for others with the same credentials.
  static constexpr Duration kLoginTrust = std::chrono::seconds(1);
  // Helpers leave this many of the server's connections free.
  static constexpr int kServerReserve = 3;

  Pool(std::shared_ptr<const Upstream> upstream, Limits limits, metrics::Metrics& metrics);

  void configure(std::shared_ptr<const Upstream> upstream, Limits limits);
  // Retires what has been idle or open too long. Call it a few times a second.
  void sweep();
  // `done` is called with the pool locked.
  void pause(std::function<void()> done);
  void resume();

  std::shared_ptr<Identity> identity(const protocol::Parameters& startup);
  // What the server reported at the identity's last login, if that vouches for this client.
  std::shared_ptr<const protocol::Parameters> vouch(const Want& want);
  std::shared_ptr<const protocol::Parameters> greeting(const Identity& identity);
  // How many helpers each client may have.
  int helper_share();
  // Counts the clients that compete for helpers.
  void count_fanning(int change) { fanning_ += change; }
  [[nodiscard]] int fanning() const { return fanning_; }
  [[nodiscard]] bool has_waiters();
  [[nodiscard]] int limit();
  [[nodiscard]] bool paused();
  // True, once, when nobody waits any more after at least `size` did.
  bool take_burst(size_t size);

  // The rest serves Depot.

  Connection* take_idle(const Want& want, Claim claim, const Depot& depot);
  // False if the ticket is for a helper and none can be spared.
  bool request(const std::shared_ptr<Ticket>& ticket);
  void withdraw(Ticket& ticket);
  void set_slow(Claim& claim, bool slow);
  void end_loan(Claim claim);
  // False if the connection should be closed instead.
  bool put_idle(Connection& connection, Claim claim);
  // False if it has just been promised to someone.
  bool remove_idle(Connection& connection);
  // Announces that a connection will soon have closed.
  void begin_closing(const Identity& identity);
  void closed(Identity& identity, bool announced);
  // False if the connection took room that its use may not take, and should be closed.
  bool dialed(const Ticket& ticket, const Opened& opened,
              std::shared_ptr<const Credentials> credentials);
  // True if the server was full and the ticket should wait for one of the pool's own connections.
  bool dial_failed(const Ticket& ticket, const protocol::Error& error);

 private:
  [[nodiscard]] bool trusts(const Want& want) const;
  [[nodiscard]] int limit_locked() const;
  [[nodiscard]] int slow_limit() const;
  [[nodiscard]] bool allows(Claim claim) const;
  // The limit that keeps the identity from opening one more connection, or null.
  [[nodiscard]] const Room* full_room(const Identity& identity, int reserve) const;
  // Before the server has accepted a login of it, only a few are tried at a time.
  [[nodiscard]] static bool is_feeling_its_way(const Identity& identity);
  static void count_dial(Identity& identity, int open, int dialing);
  void update_limit();
  [[nodiscard]] bool is_outdated(const Connection& connection, Time now) const;
  void count(Claim claim, int change);
  void unlist(Connection& connection);
  void evict(Connection& connection);
  bool evict_oldest(const Room& room, Time idle_before);
  void grant(std::shared_ptr<Ticket> ticket, Connection* connection);
  bool serve_idle(const std::shared_ptr<Ticket>& ticket);
  bool serve_alike(Ticket& first);
  [[nodiscard]] bool binds_all(const Room& room, const Identity& identity) const;
  void dispatch();

  metrics::Metrics& metrics_;
  std::atomic<int> fanning_ = 0;
  std::mutex mutex_;
  std::shared_ptr<const Upstream> upstream_;
  Limits limits_;
  // An identity goes when no client, ticket or connection has it, so max_clients bounds this.
  std::map<protocol::Parameters, std::shared_ptr<Identity>> identities_;
  WaitingLine line_{metrics_};
  Room server_;
  // A room goes with its last identity.
  std::map<std::string, std::shared_ptr<Room>> roles_;
  std::map<std::string, std::shared_ptr<Room>> databases_;
  int idle_ = 0;
  int helpers_ = 0;
  int slow_loans_ = 0;
  // The most connections that any identity can have, by what the server has said.
  std::optional<int> usable_;
  // Set while paused.
  std::optional<std::vector<std::function<void()>>> on_paused_;
};

}  // namespace pgfan::pool
