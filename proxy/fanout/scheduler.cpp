#include "proxy/fanout/scheduler.h"

#include <algorithm>

#include "proxy/fanout/placement.h"
#include "proxy/fanout/staffing.h"

namespace pgfan::fanout {

using metrics::DropReason;
using metrics::HomeReason;
using Stage = Slot::Stage;
using State = Helper::State;

void Scheduler::begin(std::shared_ptr<const relay::Reading> reading, int cap) {
  reading_ = std::move(reading);
  cap_ = cap;
  end_behind_shadowed_head();
}

// The verdict says nothing of a temporary object, so the head may do anything.
void Scheduler::end_behind_shadowed_head() {
  if (reading_ && !slots_.queue.empty() && reading_->shadows(*slots_.queue.front().verdict)) cut(1);
}

void Scheduler::on_home_start(Slot& head) {
  head.stage = Stage::binding;
  head.started = context_.host.now();
  if (!head.reason) {
    const Placement placement = reading_ ? place(head, *reading_) : Placement();
    const auto* reason = std::get_if<HomeReason>(&placement);
    const bool short_handed = reading_ && helpers_.empty() && !context_.host.helpers_coming();
    head.reason = reason != nullptr ? *reason
                  : short_handed    ? HomeReason::no_helper
                                    : HomeReason::wave_head;
  }
  add_guard(believed_, head);
  end_behind_shadowed_head();
}

void Scheduler::dismiss(Helper& helper) {
  for (Slot& slot : slots_.queue) {
    if (slot.helper == &helper) slot.helper = nullptr;
  }
  helpers_.remove_if([&helper](const Helper& each) { return &each == &helper; });
}

void Scheduler::cut(size_t index, DropReason why) {
  std::deque<Slot>& queue = slots_.queue;
  slots_.sealed = true;
  while (queue.size() > index) {
    Slot& last = queue.back();
    if (last.helper != nullptr && last.helper->slot() == &last) {
      // Stopping the helper lets go of the locks of its earlier statements too.
      const size_t held = slots_.first_held_by(*last.helper);
      dismiss(*last.helper);
      if (held < index) return redo(held, HomeReason::redone);
    }
    if (last.guess && last.lane > 0) {
      const Time end = last.stage >= Stage::finished ? last.finished : context_.host.now();
      context_.metrics.guesses_dropped[why].Increment();
      context_.metrics.guess_time_wasted.Increment(metrics::seconds(end - last.started));
    }
    queue.pop_back();
  }
  if (queue.empty()) slots_.turn = Turn::waiting;
}

void Scheduler::redo(size_t index, HomeReason reason) {
  // Home may have been given part of the head already, so that slot has to stay.
  if (index > 0 || slots_.turn == Turn::waiting) return cut(index);
  cut(1);
  Slot& head = slots_.queue.front();
  if (head.lane == 0 || slots_.turn == Turn::streaming) return;
  if (head.helper != nullptr && head.helper->slot() == &head) dismiss(*head.helper);
  if (head.guess) context_.metrics.guesses_dropped[DropReason::failed].Increment();
  head.guess.reset();
  head.helper = nullptr;
  head.lane = 0;
  head.output.clear();
  head.error.reset();
  head.reason = reason;
  on_home_start(head);
}

bool Scheduler::is_real_timeout(const Slot& slot) const {
  return slot.error && slot.error->sqlstate() == "57014" && !slot.guess && !slot.was_paused &&
         reading_->mirrored.text("statement_timeout") != "0" &&
         !slot.error->message().ends_with("user request");
}

void Scheduler::recover() {
  while (true) {
    const auto broken = std::ranges::find(helpers_, State::broken, &Helper::state);
    if (broken == helpers_.end()) return;
    recover_from(*broken);
  }
}

void Scheduler::recover_from(Helper& helper) {
  std::deque<Slot>& queue = slots_.queue;
  if (const relay::StatementPtr& stale = helper.stale()) {
    context_.database.shapes.forget(*stale->shape);
    // If home has run it, it has now done something unknown.
    relay_.footprint.add(*stale);
  }
  const size_t failed = slots_.first_failed_on(helper);
  const size_t held = slots_.first_held_by(helper);
  dismiss(helper);
  if (failed == queue.size() && held == queue.size()) {
    ++unfit_;
  } else if (held >= failed &&
             (is_real_timeout(queue[failed]) || (failed == 0 && slots_.turn == Turn::streaming))) {
    // The error stands, and whatever follows depends on what it does to the transaction.
    cut(failed + 1);
  } else {
    redo(std::min(held, failed), HomeReason::redone);
  }
}

void Scheduler::start_next() {
  std::deque<Slot>& queue = slots_.queue;
  const size_t index = slots_.first_waiting();
  if (index == 0 || index == queue.size() || queue[index - 1].stage == Stage::binding) return;
  const auto running = std::count_if(queue.begin(), queue.begin() + static_cast<int>(index),
                                     [](const Slot& slot) { return slot.stage == Stage::running; });
  if (running >= cap_ || slots_.buffered() >= context_.fanout->buffer_per_client) return;

  const auto busy = std::ranges::count(helpers_, State::busy, &Helper::state);
  if (busy >= context_.host.helper_share()) return;

  Slot& slot = queue[index];
  Placement placement = place(slot, *reading_);
  if (const auto* reason = std::get_if<HomeReason>(&placement)) {
    // A new wave would ask home again, in the slot's own transaction and for all that it reads.
    if (*reason == HomeReason::unplanned || !slot.span->is_first || slot.guess) cut(index);
    return;
  }
  std::get<Helper::Start>(placement).guards = believed_;
  for (Helper& helper : helpers_) {
    if (helper.state() != State::ready) continue;
    const Helper::Start start = helper.adapt(std::get<Helper::Start>(placement), slot);
    if (start.anew && slots_.rely_on(helper)) continue;
    believed_.clear();
    if (slot.guess) {
      slot.writes_before = context_.database.writes.mark(slot.verdict->tables_read);
      context_.metrics.guesses_started.Increment();
    }
    helper.run(slot, start);
    return;
  }
}

bool Scheduler::hire(int wanted) {
  pool::Backend* backend = context_.host.borrow_helper(wanted);
  if (backend == nullptr) return false;
  if (!backend->shares_server_with(*relay_.home())) {
    context_.host.give_back(*backend, pool::Return::close);
    ++unfit_;
    return true;
  }
  const auto is_taken = [this](int lane) {
    return std::ranges::count(helpers_, lane, &Helper::lane) > 0;
  };
  helpers_.emplace_back(context_, *backend, *reading_, free_lane(is_taken));
  return true;
}

// Keeps as many helpers as there is work for, within the cap and the client's share.
void Scheduler::staff() {
  const std::deque<Slot>& queue = slots_.queue;
  int work = 0;
  for (size_t index = std::max<size_t>(1, slots_.first_waiting());
       index < queue.size() && work < cap_; ++index) {
    if (std::holds_alternative<HomeReason>(place(queue[index], *reading_))) break;
    ++work;
  }
  const auto busy = static_cast<int>(std::ranges::count(helpers_, State::busy, &Helper::state));
  const int share = work > 0 ? context_.host.helper_share() : 0;
  const int wanted = std::min({busy + work, cap_, share});
  const auto have = [this] { return static_cast<int>(helpers_.size()); };
  for (auto next = helpers_.begin(); next != helpers_.end() && have() > wanted;) {
    Helper& helper = *next++;
    if (helper.state() == State::ready && !slots_.rely_on(helper)) dismiss(helper);
  }
  constexpr int kMostUnfit = 8;
  while (have() < wanted && unfit_ < kMostUnfit && hire(wanted - have())) {
  }
  if (have() < std::min(busy + work, cap_)) context_.host.wake_at(context_.host.now() + kAskAgain);
}

// The head is never paused for the sake of the slots behind it.
void Scheduler::throttle() {
  const size_t budget = context_.fanout->buffer_per_client;
  const bool over = slots_.buffered() >= budget;
  for (size_t index = 0; index < slots_.first_waiting(); ++index) {
    Slot& slot = slots_.queue[index];
    if (slot.helper == nullptr || slot.helper->slot() != &slot) continue;
    bool paused = over && slot.stage == Stage::running;
    if (index == 0 && slots_.turn == Turn::streaming) {
      slot.helper->set_paused(relay_.outbox.full());
      continue;
    }
    if (index == 0) {
      paused = slot.output.size() >= (slot.is_held() ? budget : relay::Outbox::kHighWater);
    }
    slot.helper->set_paused(paused);
    if (!paused || (index == 0 && !slot.is_held())) continue;
    slot.was_paused = true;
    // The server's timer would run on through the pause, and a held answer would never end.
    if (index == 0 || reading_->mirrored.text("statement_timeout") != "0") {
      return redo(index, HomeReason::redone);
    }
  }
}

// The helper that is at work on the head, if any.
const Helper* Scheduler::head_helper() const {
  if (slots_.queue.empty()) return nullptr;
  const Slot& head = slots_.queue.front();
  return head.helper != nullptr && head.helper->slot() == &head ? head.helper : nullptr;
}

// The backend that the client's next reply waits for, or zero.
uint32_t Scheduler::awaited_pid() const {
  const pool::Backend& home = *relay_.home();
  if (!home.conversation.drained()) return home.paused ? 0 : home.pid;
  const Helper* helper = head_helper();
  return helper != nullptr && !helper->paused() && helpers_.size() > 1 ? helper->pid() : 0;
}

// A helper may hold a lock that DDL waits for, with the head behind the DDL. The server cannot see
// that the helper in turn waits for the head.
void Scheduler::watch_head() {
  if (std::exchange(head_blocked_, false)) {
    const bool head_goes_on = head_helper() != nullptr && relay_.conversation().drained();
    head_goes_on ? cut(1) : redo(0, HomeReason::redone);
    for (auto next = helpers_.begin(); next != helpers_.end();) {
      Helper& helper = *next++;
      if (helper.slot() == nullptr) dismiss(helper);
    }
  }
  const Time now = context_.host.now();
  const uint32_t pid = awaited_pid();
  if (helpers_.empty() || pid == 0) {
    head_since_ = now;
    return;
  }
  if (now >= head_since_ + kStall) {
    const auto ready = std::ranges::find(helpers_, State::ready, &Helper::state);
    if (ready != helpers_.end()) {
      head_since_ = now;
      ready->ask_if_blocked(pid, [this](bool blocked) { head_blocked_ = blocked; });
    } else if (std::ranges::count(helpers_, State::preparing, &Helper::state) == 0 &&
               std::ranges::any_of(helpers_, &Helper::paused)) {
      // With nobody to ask, the worst is assumed.
      head_blocked_ = !hire(1) && !context_.host.helpers_coming();
      if (head_blocked_) watch_head();
    }
  }
  if (head_since_ + kStall > now) context_.host.wake_at(head_since_ + kStall);
}

void Scheduler::advance() {
  if (!reading_) return;
  watch_head();
  start_next();
  staff();
  throttle();
}

}  // namespace pgfan::fanout
