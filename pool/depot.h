#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>
#include <thread>

#include "metrics/snapshot.h"
#include "pool/connection.h"
#include "pool/pool.h"

namespace pgfan::pool {

// One thread's side of the pool: owns the connections on its loop, and opens, resets, cancels and
// closes them. Made, used and destroyed on that thread, except where a method says otherwise.
class Depot {
 public:
  // For a reset to finish, and for the server to hang up after being told to.
  static constexpr Duration kDeadline = std::chrono::seconds(5);

  Depot(protocol::Loop& loop, Pool& pool, metrics::Metrics& metrics)
      : loop_(loop), pool_(pool), metrics_(metrics) {}

  // An idle connection of this thread, if it is the borrower's turn.
  Connection* borrow_now(const Want& want, Claim claim, Borrower& borrower);
  // The answer comes through the borrower. Null if it asks for a helper and none can be spared.
  std::shared_ptr<Ticket> request(const Want& want, Use use, Borrower& borrower,
                                  std::shared_ptr<const std::atomic<Duration>> expected = nullptr);
  // Withdraw every ticket not yet answered before the borrower goes.
  void withdraw(Ticket& ticket);
  void give_back(Connection& connection, Return how);
  void cancel(Connection& connection);
  void list(std::vector<metrics::Snapshot::Backend>& backends) const;

  // For the pool, on any thread. They act later, on the loop.
  void hand_over(Connection& connection, std::shared_ptr<Ticket> ticket);
  void dial(std::shared_ptr<Ticket> ticket, std::shared_ptr<const Upstream> upstream,
            std::shared_ptr<const Credentials> credentials);
  void evict(Connection& connection);

  // For Connection.
  void on_progress(Connection& connection);
  void destroy(Connection& connection);

 private:
  void later(std::function<void()> task);
  void set_state(Connection& connection, metrics::BackendState state);
  void lend(Connection& connection, Claim claim, Borrower& borrower);
  void deliver(Connection& connection, const std::shared_ptr<Ticket>& ticket);
  void retry(const std::shared_ptr<Ticket>& ticket);
  void refuse(const std::shared_ptr<Ticket>& ticket, const protocol::Error& error);
  void on_dial_failed(const std::shared_ptr<Ticket>& ticket, const protocol::Error& error);
  void reset(Connection& connection);
  void shelve(Connection& connection);
  void close(Connection& connection, Return how);
  void hang_up(Connection& connection, Return how);

  protocol::Loop& loop_;
  Pool& pool_;
  metrics::Metrics& metrics_;
  const std::thread::id thread_ = std::this_thread::get_id();
  absl::flat_hash_map<Connection*, std::shared_ptr<Connection>> connections_;
  absl::flat_hash_map<Ticket*, std::unique_ptr<Dial>> dials_;
};

}  // namespace pgfan::pool
