#pragma once

#include "pool/depot.h"
#include "proxy/login/handshake.h"

namespace pgfan::worker {

// Runs one statement for a login, as the upstream's role in the upstream's database, on a backend
// that no client ever gets.
class Lookup final : private pool::Borrower {
 public:
  // `reply` is called once, from the loop, unless the lookup is destroyed first.
  Lookup(protocol::Loop& loop, pool::Pool& pool, pool::Depot& depot, const pool::Upstream& upstream,
         protocol::Command command, Duration deadline, login::LookupReply reply);
  Lookup(const Lookup&) = delete;
  Lookup& operator=(const Lookup&) = delete;
  ~Lookup();

 private:
  void on_lent(pool::Connection& connection, pool::Use use) override;
  void on_refused(const protocol::Error& error, pool::Use use) override;
  void on_progress() override;
  void finish();

  pool::Depot& depot_;
  protocol::Command command_;
  login::LookupReply reply_;
  std::variant<protocol::Rows, protocol::Error> result_;
  protocol::Timer timer_;
  std::shared_ptr<pool::Ticket> ticket_;
  pool::Connection* connection_ = nullptr;
};

}  // namespace pgfan::worker
