#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <list>
#include <memory>
#include <string>

#include "pool/credentials.h"
#include "pool/room.h"
#include "pool/shelf.h"
#include "protocol/error.h"
#include "protocol/values.h"

namespace pgfan::pool {

// The backends that can stand in for each other: those with the same start-up parameters. RESET
// returns to these, so they cannot be applied later with SET. Only application_name is left out.
struct Identity {
  // No client can send this name, so one that has it is for pgfan's use alone.
  static constexpr const char* kPrivate = "";

  explicit Identity(protocol::Parameters parameters) : startup(std::move(parameters)) {}

  const protocol::Parameters startup;

 private:
  friend class Pool;
  friend class WaitingLine;

  // The narrowest first.
  [[nodiscard]] std::array<Room*, 3> rooms() const {
    return {role_.get(), database_.get(), server_};
  }

  [[nodiscard]] bool obeys(const Room& room) const {
    return obeys_database_ || &room != database_.get();
  }

  // From the last login that the server accepted.
  std::shared_ptr<const Credentials> credentials_;
  std::shared_ptr<const protocol::Parameters> greeting_;
  Time verified_at_;
  std::shared_ptr<Room> role_;
  std::shared_ptr<Room> database_;
  Room* server_ = nullptr;
  // False for a superuser, and until the server has shown that it is none.
  bool obeys_database_ = false;
  Shelf idle_;
  int open_ = 0;
  int dialing_ = 0;
};

enum class Use : uint8_t {
  // A home for a client that the server has yet to vouch for.
  login,
  home,
  // Never waits, and gives way to everyone.
  helper,
};

// A statement expected to take this long starts only on the slow share of the pool.
inline constexpr Duration kSlowStatement = std::chrono::milliseconds(100);

// Null if nothing is known of the statement.
inline bool is_slow(const std::atomic<Duration>* expected) {
  return expected != nullptr && expected->load(std::memory_order_relaxed) >= kSlowStatement;
}

// One client's standing order.
struct Want {
  std::shared_ptr<Identity> identity;
  std::shared_ptr<const Credentials> credentials;
  std::string application_name;
  // Whether a home must have logged in under that name.
  bool exact_name = false;
  uint64_t client = 0;
};

// What a loan counts against.
struct Claim {
  bool helper = false;
  bool slow = false;
};

// Called on the depot's loop, never inside a call to the depot.
class Borrower {
 public:
  virtual void on_lent(Connection& connection, Use use) = 0;
  virtual void on_refused(const protocol::Error& error, Use use) = 0;
  // A lent connection has read, written or broken.
  virtual void on_progress() = 0;

 protected:
  ~Borrower() = default;
};

// A request that could not be met on the spot.
struct Ticket {
  Want want;
  Use use = Use::home;
  // How long the first statement is expected to take, which may be learnt during the wait.
  std::shared_ptr<const std::atomic<Duration>> expected;
  Depot* depot = nullptr;
  // Null once withdrawn. Touched only on the depot's thread.
  Borrower* borrower = nullptr;

  // The rest is the pool's.
  using Queue = std::list<std::shared_ptr<Ticket>>;
  Queue* queue = nullptr;
  Queue::iterator place = {};
  uint64_t number = 0;
  int overtaken = 0;
  Claim claim = {};
};

}  // namespace pgfan::pool
