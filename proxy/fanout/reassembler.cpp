#include "proxy/fanout/reassembler.h"

#include "proxy/relay/failure.h"

namespace pgfan::fanout {

using pool::Answer;
using pool::Route;
using Stage = Slot::Stage;

bool Reassembler::advance() {
  Slot& head = slots_.queue.front();
  Turn& turn = slots_.turn;
  if (turn == Turn::waiting) {
    const Stage needed = head.is_held() ? Stage::finished : Stage::running;
    if (head.lane > 0 && head.stage < needed) return false;
    if (head.lane == 0) scheduler_.on_home_start(head);
    turn = Turn::opening;
  }
  if (turn == Turn::opening && !open(head)) return false;
  if (turn == Turn::bound && head.lane > 0 && head.columns != columns_) {
    scheduler_.redo(0, metrics::HomeReason::redone);
  }
  if (turn == Turn::bound && head.lane == 0) execute(head);
  if (turn == Turn::bound && !begin_streaming(head)) return false;
  if (turn == Turn::binding || head.stage < Stage::finished) return false;

  if (head.error) {
    pass_on_error(head);
  } else {
    relay_.finish(head.request);
  }
  record(head);
  slots_.queue.pop_front();
  turn = Turn::waiting;
  scheduler_.on_head_done();
  return true;
}

bool Reassembler::open(Slot& head) {
  if (head.lane > 0 && may_mean_others(head.request, head.verdict)) {
    relay_.prepared.look_up_again(relay_.conversation());
    head.request.statement->parsed_under = head.verdict;
  }
  const bool opened = relay_.open(head.request, [this](const Answer& answer) {
    if (!answer.ok() || slots_.queue.empty()) return;
    Slot& bound = slots_.queue.front();
    if (bound.lane > 0) return;
    bound.stage = Stage::running;
    bound.bound = context_.host.now();
  });
  if (!opened) return false;
  if (head.lane > 0) bind_for_helper(head);
  relay_.conversation().flush();
  slots_.turn = head.lane > 0 ? Turn::binding : Turn::bound;
  return true;
}

void Reassembler::bind_for_helper(const Slot& head) {
  pool::Conversation& home = relay_.conversation();
  home.describe({}, Route::quiet, [this](Answer& answer) { columns_ = std::move(answer.columns); });
  if (!head.late_locks.empty()) {
    // Parsing locks them. Unlike LOCK TABLE it needs no right, and under EXPLAIN it meets no
    // policy.
    home.close({protocol::Target::kStatement, pool::kOwnPrefix}, Route::quiet);
    home.parse({pool::kOwnPrefix, "explain select from " + head.late_locks}, Route::quiet);
    home.close({protocol::Target::kStatement, pool::kOwnPrefix}, Route::quiet);
  }
  // Only an Execute stops the statement timer, and marks the transaction as begun.
  home.run({"select"}, Route::quiet, [this](const Answer& answer) {
    failed_ = !answer.ok();
    if (!slots_.queue.empty()) slots_.turn = Turn::bound;
  });
}

void Reassembler::execute(Slot& head) {
  if (head.stage == Stage::binding && relay_.conversation().drained()) {
    head.stage = Stage::running;
    head.bound = context_.host.now();
  }
  relay_.execute(head.request, [this](const Answer& answer) {
    failed_ = !answer.ok();
    if (failed_ || slots_.queue.empty()) return;
    slots_.queue.front().stage = Stage::finished;
    slots_.queue.front().finished = context_.host.now();
  });
  // How a Query ends depends on how its last statement did.
  if (!head.request.script) relay_.finish(head.request);
  relay_.conversation().flush();
  slots_.turn = Turn::executing;
}

// Put off until there is something to send, because until then home can still take over.
bool Reassembler::begin_streaming(Slot& head) {
  if (relay_.outbox.full() || (head.output.empty() && head.stage < Stage::finished)) return false;
  relay_.pass_over(head.request);
  relay_.outbox.from_helper(head.output.view(), !head.output_mid_message);
  head.output.clear();
  if (head.stage == Stage::running) head.helper->stream_to(relay_.outbox);
  slots_.turn = Turn::streaming;
  context_.metrics.helper_statements.Increment();
  return true;
}

void Reassembler::pass_on_error(const Slot& head) {
  failed_ = true;
  pool::Conversation& home = relay_.conversation();
  if (relay_.outbox.mid_message()) return home.lose(*head.error);
  relay::fail_home(home, relay_.outbox, head.error);
}

void Reassembler::record(const Slot& head) {
  const relay::Statement& statement = *head.request.statement;
  if (!head.was_paused && !head.error) {
    const Duration round_trip = relay_.home()->round_trip;
    statement.shape->observe(head.finished - head.started - round_trip);
    // A helper's includes the checks of verdicts, and the first slot's the questions to home.
    const Duration bind = std::max(head.bound - head.started - round_trip, Duration::zero());
    const Duration before = statement.shape->bind_time;
    statement.shape->bind_time = std::min(bind, (before * 2) + std::chrono::microseconds(100));
  }
  if (head.lane == 0) planner_.count_home(statement, *head.reason);
  const bool guessed = head.guess && head.lane > 0;
  if (guessed) {
    context_.metrics.guesses_served.Increment();
    context_.metrics.guess_time_saved.Increment(
        metrics::seconds(std::min(head.arrived, head.finished) - head.started));
  }
  report_.add({statement.shape, head.lane, head.arrived, head.started, head.finished, guessed,
               head.lane == 0 ? head.reason : std::nullopt});
}

}  // namespace pgfan::fanout
