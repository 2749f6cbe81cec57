#include "pool/waiting_line.h"

#include <algorithm>

namespace pgfan::pool {
namespace {

std::shared_ptr<Ticket> after(const Ticket::Queue& queue, const Ticket* passed) {
  const auto next =
      passed == nullptr ? queue.begin() : std::next(Ticket::Queue::const_iterator(passed->place));
  return next == queue.end() ? nullptr : *next;
}

}  // namespace

void WaitingLine::join(const std::shared_ptr<Ticket>& ticket) {
  if (ticket->number == 0) ticket->number = ++tickets_;
  enqueue(quick_, ticket);
}

void WaitingLine::enqueue(Ticket::Queue& queue, const std::shared_ptr<Ticket>& ticket) {
  auto place = queue.end();
  while (place != queue.begin() && (*std::prev(place))->number > ticket->number) --place;
  ticket->claim = {.slow = &queue == &slow_};
  ticket->place = queue.insert(place, ticket);
  ticket->queue = &queue;
  for (Room* room : ticket->want.identity->rooms()) ++room->waiting;
  longest_ = std::max(longest_, queue.size());
}

void WaitingLine::leave(Ticket& ticket) {
  if (ticket.queue == nullptr) return;
  for (Room* room : ticket.want.identity->rooms()) --room->waiting;
  std::exchange(ticket.queue, nullptr)->erase(ticket.place);
}

std::shared_ptr<Ticket> WaitingLine::next(Cursor cursor, bool slow_allowed) {
  std::shared_ptr<Ticket> quick = after(quick_, cursor.quick);
  // Sorted only now, because a statement may be found slow during the wait.
  for (; quick && is_slow(quick->expected.get()); quick = after(quick_, cursor.quick)) {
    leave(*quick);
    enqueue(slow_, quick);
    if (!slow_allowed) metrics_.slow_waits.Increment();
  }
  std::shared_ptr<Ticket> slow = slow_allowed ? after(slow_, cursor.slow) : nullptr;
  return slow && (!quick || slow->number < quick->number) ? slow : quick;
}

}  // namespace pgfan::pool
