#pragma once

#include <absl/container/inlined_vector.h>

#include <vector>

#include "pool/depot.h"

namespace pgfan::worker {

// The connections that one client has borrowed, and those it has asked for.
class Loans {
 public:
  // After a helper could not be opened, none is asked for during this long.
  static constexpr Duration kHelperRest = std::chrono::seconds(1);

  Loans(pool::Pool& pool, pool::Depot& depot, pool::Borrower& borrower, pool::Want want)
      : pool_(pool), depot_(depot), borrower_(borrower), want_(std::move(want)) {}
  Loans(const Loans&) = delete;
  Loans& operator=(const Loans&) = delete;
  ~Loans() { end(); }

  // Asks for nothing more, and closes whatever has not been given back.
  void end();

  // Null if the answer will come through the borrower.
  pool::Backend* borrow_home(pool::Use use, std::shared_ptr<const std::atomic<Duration>> expected);
  void stop_waiting();
  void set_slow(bool slow);
  pool::Backend* borrow_helper(int wanted, Time now);
  [[nodiscard]] bool helpers_coming() const { return !helper_tickets_.empty(); }
  int helper_share();
  // The client no longer competes for helpers.
  void stop_fanning();

  // The borrower passes on what the depot tells it.
  void on_lent(pool::Connection& connection, pool::Use use);
  void on_refused(pool::Use use);

  void give_back(pool::Backend& backend, pool::Return how);
  void cancel(pool::Backend& backend) { depot_.cancel(**find(backend)); }
  // Gives back helpers that came and were not taken, and writes what has been queued. True if that
  // made room for more.
  bool flush();
  void obey_pauses();

  [[nodiscard]] pool::Want& want() { return want_; }
  [[nodiscard]] const pool::Want& want() const { return want_; }
  [[nodiscard]] int helpers() const;

 private:
  using Connections = absl::InlinedVector<pool::Connection*, 2>;

  Connections::iterator find(const pool::Backend& backend);
  void forget_answered();

  pool::Pool& pool_;
  pool::Depot& depot_;
  pool::Borrower& borrower_;
  pool::Want want_;
  Connections lent_;
  pool::Connection* spare_ = nullptr;
  std::shared_ptr<pool::Ticket> home_ticket_;
  std::vector<std::shared_ptr<pool::Ticket>> helper_tickets_;
  Time resting_until_;
  bool fanning_ = false;
};

}  // namespace pgfan::worker
