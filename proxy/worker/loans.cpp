#include "proxy/worker/loans.h"

#include <algorithm>

namespace pgfan::worker {

using pool::Connection;
using pool::Use;

void Loans::end() {
  stop_waiting();
  stop_fanning();
  for (const auto& ticket : std::exchange(helper_tickets_, {})) depot_.withdraw(*ticket);
  for (Connection* connection : std::exchange(lent_, {})) {
    depot_.give_back(*connection, pool::Return::close);
  }
}

pool::Backend* Loans::borrow_home(Use use, std::shared_ptr<const std::atomic<Duration>> expected) {
  const bool slow = pool::is_slow(expected.get());
  Connection* connection =
      use == Use::home ? depot_.borrow_now(want_, {.slow = slow}, borrower_) : nullptr;
  if (connection == nullptr) {
    home_ticket_ = depot_.request(want_, use, borrower_, std::move(expected));
    return nullptr;
  }
  lent_.push_back(connection);
  return &connection->backend;
}

void Loans::stop_waiting() {
  if (home_ticket_) depot_.withdraw(*std::exchange(home_ticket_, nullptr));
}

void Loans::set_slow(bool slow) {
  for (Connection* connection : lent_) {
    pool::Claim& claim = connection->claim;
    if (!claim.helper && claim.slow != slow) pool_.set_slow(claim, slow);
  }
}

pool::Backend* Loans::borrow_helper(int wanted, Time now) {
  Connection* connection = std::exchange(spare_, nullptr);
  if (connection == nullptr) {
    connection = depot_.borrow_now(want_, {.helper = true, .slow = true}, borrower_);
  }
  if (connection != nullptr) {
    lent_.push_back(connection);
    return &connection->backend;
  }
  while (std::ssize(helper_tickets_) < wanted && now >= resting_until_) {
    auto ticket = depot_.request(want_, Use::helper, borrower_);
    if (!ticket) break;
    helper_tickets_.push_back(std::move(ticket));
  }
  return nullptr;
}

int Loans::helper_share() {
  if (!std::exchange(fanning_, true)) pool_.count_fanning(1);
  return pool_.helper_share();
}

void Loans::stop_fanning() {
  if (std::exchange(fanning_, false)) pool_.count_fanning(-1);
}

void Loans::forget_answered() {
  std::erase_if(helper_tickets_, [](const auto& ticket) { return ticket->borrower == nullptr; });
}

void Loans::on_lent(Connection& connection, Use use) {
  if (use == Use::helper) {
    forget_answered();
    spare_ = &connection;
  } else {
    home_ticket_.reset();
    lent_.push_back(&connection);
  }
}

void Loans::on_refused(Use use) {
  if (use != Use::helper) return home_ticket_.reset();
  forget_answered();
  resting_until_ = Clock::now() + kHelperRest;
}

Loans::Connections::iterator Loans::find(const pool::Backend& backend) {
  return std::ranges::find(lent_, &backend, [](Connection* each) { return &each->backend; });
}

void Loans::give_back(pool::Backend& backend, pool::Return how) {
  auto* const place = find(backend);
  Connection& connection = **place;
  lent_.erase(place);
  depot_.give_back(connection, how);
}

bool Loans::flush() {
  // Less than this cannot have been holding anything back.
  constexpr size_t kPlenty = size_t{16} << 10U;
  if (spare_ != nullptr) depot_.give_back(*std::exchange(spare_, nullptr), pool::Return::as_is);
  bool made_room = false;
  for (Connection* connection : lent_) {
    const size_t before = connection->stream->output().size();
    connection->stream->flush();
    if (connection->backend.told_to_leave) connection->stream->end_output();
    made_room = made_room || (before >= kPlenty && connection->stream->output().empty());
  }
  return made_room;
}

void Loans::obey_pauses() {
  for (Connection* connection : lent_) connection->stream->set_reading(!connection->backend.paused);
}

int Loans::helpers() const {
  return static_cast<int>(
      std::ranges::count_if(lent_, [](const Connection* each) { return each->claim.helper; }));
}

}  // namespace pgfan::worker
