#pragma once

#include <memory>
#include <optional>

#include "proxy/login/admission.h"
#include "proxy/session/session.h"
#include "proxy/worker/loans.h"

namespace pgfan::worker {

class Worker;

// The shell around one session: its socket, its timer and its loans. It turns each event into a
// call on the session, and then writes what the session queued.
class Client final : private protocol::Stream::Listener,
                     private pool::Borrower,
                     private relay::Host {
 public:
  // For a client that has been sent its last message to take it.
  static constexpr Duration kLinger = std::chrono::seconds(60);

  Client(Worker& worker, uint64_t id, login::Admission admission);
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client();

  // Has the server vouch for the login, or refuses it if `room` is false.
  void start(bool room);
  void cancel();
  void reconfigure();
  void drain();
  [[nodiscard]] std::optional<metrics::Snapshot::Client> describe() const;

 private:
  enum class Stage : uint8_t { logging_in, serving, orphaned, closing, closed };
  // Needed only until the login is complete.
  struct Arrival {
    std::string early_bytes;
    size_t cancel_secret_size = 0;
  };

  void on_bytes(std::string_view bytes) override;
  void on_drained() override { pump(); }
  void on_end_of_input() override;
  void on_broken(std::string_view cause) override;

  void on_lent(pool::Connection& connection, pool::Use use) override;
  void on_refused(const protocol::Error& error, pool::Use use) override;
  void on_progress() override { pump(); }

  [[nodiscard]] Time now() const override;
  void wake_at(Time time) override { wake_at_ = std::min(wake_at_, time); }
  pool::Backend* borrow_home(const relay::ShapePtr& first) override;
  void stop_waiting() override;
  bool homes_wanted() override;
  [[nodiscard]] int fanning_clients() const override;
  void set_slow(bool slow) override { loans_.set_slow(slow); }
  pool::Backend* borrow_helper(int wanted) override { return loans_.borrow_helper(wanted, now()); }
  [[nodiscard]] bool helpers_coming() const override { return loans_.helpers_coming(); }
  int helper_share() override { return loans_.helper_share(); }
  void give_back(pool::Backend& backend, pool::Return how) override {
    loans_.give_back(backend, how);
  }
  void cancel(pool::Backend& backend) override { loans_.cancel(backend); }
  void in_background(std::function<void()> work, std::function<void()> done) override;

  [[nodiscard]] const std::string& parameter(const char* name) const;
  void begin_wait();
  void end_wait();
  void greet(protocol::Parameters parameters, pool::Backend* home);
  void configure();
  void refuse(const protocol::Error& error);
  void on_timer();
  void pump();
  bool flush_output();
  void set_timer();
  void close();

  Worker& worker_;
  std::unique_ptr<protocol::Stream> stream_;
  Loans loans_;
  std::unique_ptr<Arrival> arrival_;
  std::optional<relay::Context> context_;
  std::optional<session::Session> session_;
  std::unique_ptr<protocol::Timer> timer_;
  protocol::CancelKey cancel_key_;
  std::string peer_;
  // Read when first needed in an event, and dropped at its end.
  mutable std::optional<Time> now_;
  const Time connected_at_ = now();
  Time last_request_at_ = connected_at_;
  std::optional<Time> waiting_since_;
  Time wake_at_ = Time::max();
  Time timer_due_ = Time::max();
  size_t unsent_ = 0;
  size_t orphaned_output_ = 0;
  Stage stage_ = Stage::logging_in;
};

}  // namespace pgfan::worker
