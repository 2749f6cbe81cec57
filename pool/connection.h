#pragma once

#include <memory>

#include "metrics/labels.h"
#include "pool/backend.h"
#include "pool/dial.h"
#include "pool/ticket.h"

namespace pgfan::pool {

// A backend and its socket. One depot owns it at a time, and only that depot's thread touches it,
// except that the pool reads it, locked, while it is idle.
class Connection final : private protocol::Stream::Listener {
 public:
  Connection(Opened opened, const Want& want, std::shared_ptr<const Upstream> route, Depot& owner);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() = default;

  // Writes what the borrower has queued, and obeys Backend::paused.
  void flush() {
    stream->flush();
    stream->set_reading(!backend.paused);
  }

  const std::unique_ptr<protocol::Stream> stream;
  Backend backend;
  const std::shared_ptr<Identity> identity;
  const std::shared_ptr<const Upstream> upstream;
  const std::shared_ptr<const CancelTarget> cancel_target;
  const Time opened_at = Clock::now();
  // A reset would take away what that has set.
  const bool has_login_trigger;

  Depot* depot;
  metrics::BackendState state = metrics::BackendState::connecting;
  Borrower* borrower = nullptr;
  Claim claim;
  bool lendable = true;
  // It was closed in the middle of its borrower's work, which may take any time to end.
  bool runs_on = false;
  Time idle_since;
  // Bounds the time spent resetting or closing.
  std::unique_ptr<protocol::Timer> timer;

 private:
  void on_bytes(std::string_view bytes) override;
  void on_drained() override;
  void on_end_of_input() override;
  void on_broken(std::string_view cause) override;

  size_t discarded_ = 0;
};

}  // namespace pgfan::pool
