#include "proxy/fanout/wave.h"

#include <absl/strings/numbers.h>

#include <algorithm>

namespace pgfan::fanout {
namespace {

using metrics::DropReason;
using metrics::HomeReason;
using Block = relay::Transaction::Block;

sql::ClockUse clock_use(const Slot& slot) {
  const auto arguments = protocol::Arguments::decode(slot.arguments);
  const bool in_value = slot.request.statement->marks.clock_literal ||
                        (arguments && std::ranges::any_of(arguments->values, [](const auto& value) {
                           return value && sql::names_clock(*value);
                         }));
  return in_value ? sql::ClockUse::hidden : slot.verdict->clock;
}

}  // namespace

int client_cap(const relay::Context& context, const std::string& max_fanout) {
  const int most = context.fanout->max_per_client;
  int wanted = most;
  // Whatever was meant by a value that is no number, it was not more fan-out.
  if (!max_fanout.empty() && !absl::SimpleAtoi(max_fanout, &wanted)) return 1;
  return std::clamp(wanted, 1, most);
}

Wave::Wave(relay::Context& context, relay::Relay& relay, Planner& planner, ReadAhead* read_ahead,
           const Requests& requests, std::vector<Guess> guesses)
    : context_(context),
      relay_(relay),
      planner_(planner),
      read_ahead_(read_ahead),
      scheduler_(context, relay, slots_),
      reassembler_(context, relay, planner, slots_, scheduler_) {
  pool::Conversation& home = relay.conversation();
  if (relay.transaction().block == Block::open) syncs_ = Syncs::pass;
  if (home.idle()) syncs_ = Syncs::commit;
  span_ = std::make_shared<Span>(Span{.is_first = true, .begins_here = syncs_ == Syncs::commit});
  for (const relay::Request& request : requests) admit(request);
  for (Guess& guess : guesses) {
    Slot* slot = admit({.statement = guess.statement,
                        .arguments = guess.arguments,
                        .row_limit = guess.row_limit,
                        .syncs = true});
    if (slot == nullptr) break;
    slot->guess = std::move(guess);
    slot->claimed = false;
  }
  slots_.sealed = slots_.sealed || !guesses.empty();
  seen_ = {relay.inbox.end(), planner.research.news()};
  if (requests.size() >= Planner::kWindow) seen_ = {};
  if (slots_.queue.empty()) return;

  const Span& first = *slots_.queue.front().span;
  const bool shares_snapshot =
      !relay.transaction().has_savepoint && !(first.is_whole() && first.statements == 1);
  relay.state.ask(home, pool::Route::quiet, context.role, shares_snapshot,
                  [this](auto reading) { on_reading(std::move(reading)); });
  // So that helpers are prepared while home plans the first statement.
  home.flush();
}

Slot* Wave::admit(const relay::Request& request) {
  relay::VerdictPtr verdict = context_.database.shapes.verdict(*request.statement->shape);
  // Another thread may have changed the verdict since the planner saw it.
  if (!verdict || verdict->kind != sql::Kind::read || admitted_ == kMostStatements) {
    slots_.sealed = true;
  }
  if (slots_.sealed) return nullptr;
  ++admitted_;
  relay_.state.note_read(*verdict);
  if (!span_) span_ = std::make_shared<Span>(Span{.begins_here = true});
  Slot& slot = slots_.queue.emplace_back();
  slot.request = request;
  slot.name = request.name;
  slot.request.name = slot.name;
  slot.arguments = request.arguments;
  slot.request.arguments = slot.arguments;
  slot.verdict = std::move(verdict);
  slot.span = span_;
  slot.clock = clock_use(slot);
  slot.arrived = context_.host.now();
  ++span_->statements;
  if (slot.clock != sql::ClockUse::none) ++span_->clock_users;
  if (request.syncs) close_span();
  return &slot;
}

void Wave::close_span() {
  if (syncs_ == Syncs::pass) return;
  std::exchange(span_, nullptr)->closed = true;
  if (syncs_ == Syncs::end_wave) slots_.sealed = true;
}

void Wave::on_reading(std::shared_ptr<const relay::Reading> reading) {
  if (!reading) return;
  // A server that is slow to answer so little has no core to spare. Alone, a client could only be
  // seeing a cold backend.
  constexpr Duration kSlowAnswer = std::chrono::milliseconds(2);
  constexpr int kCrowd = 4;
  planner_.note_server(reassembler_.report().took() > relay_.home()->round_trip + kSlowAnswer &&
                       context_.host.fanning_clients() >= kCrowd);
  const relay::Settings& settings = reading->mirrored;
  // The server reports a change of these only at the next Sync.
  const sql::Dialect read_as = relay_.statements.dialect;
  const bool misread =
      (settings.text("standard_conforming_strings") == "on") != read_as.standard_strings ||
      (read_as.utf8 && settings.text("client_encoding") != "UTF8");
  const int cap = client_cap(context_, reading->max_fanout);
  Barrier barrier;
  if (reading->wrote) {
    relay_.note_write();
    barrier = HomeReason::after_write;
  } else if (cap == 1 || reading->isolation == "serializable") {
    barrier = cap == 1 ? HomeReason::cap : HomeReason::isolation;
    planner_.rule_out_waves(*barrier);
  } else if (reading->privileged || misread) {
    barrier = HomeReason::session_state;
  }
  if (!barrier) return scheduler_.begin(std::move(reading), cap);
  if (slots_.queue.empty()) return;
  planner_.relay_until(slots_.queue.back().request.end, *barrier);
  slots_.queue.front().reason = barrier;
  // No helper has been borrowed yet, so this is safe inside a reply.
  scheduler_.cut(1);
}

void Wave::take_arrivals() {
  if (slots_.sealed || slots_.queue.empty() || slots_.queue.size() > Planner::kWindow / 2) return;
  const std::pair now_seen{relay_.inbox.end(), planner_.research.news()};
  if (std::exchange(seen_, now_seen) == now_seen) return;

  relay::Request& last = slots_.queue.back().request;
  relay::RequestReader reader = relay_.requests(last.end);
  if (!last.syncs) {
    reader.absorb_ending(last);
    if (last.syncs) close_span();
    if (slots_.sealed) return;
  }
  Gain gain = planner_.no_gain();
  for (const Slot& slot : slots_.queue) {
    gain.add(*slot.request.statement->shape);
    if (slot.request.parses && !slot.name.empty()) reader.assume(slot.name, slot.request.statement);
  }
  const Requests more = planner_.extend(last, reader, gain);
  for (const relay::Request& request : more) admit(request);
  if (more.size() == Planner::kWindow) seen_ = {};
}

void Wave::drop_guesses(DropReason why) {
  const bool at_fault = why == DropReason::mismatch || why == DropReason::gap;
  if (at_fault) read_ahead_->judge(*slots_.queue.front().guess, false);
  scheduler_.cut(0, why);
}

// False while the client has not asked for the guess at the head.
bool Wave::claim(Slot& head) {
  const Time now = context_.host.now();
  if (!relay_.conversation().drained()) return false;
  read_ahead_->on_answered();
  if (!guess_due_) guess_due_ = now + context_.fanout->read_ahead_gap;
  std::optional<DropReason> why;
  std::optional<relay::Request> request;
  if (now > *guess_due_) {
    why = DropReason::gap;
  } else if (!relay_.inbox.front()) {
    context_.host.wake_at(*guess_due_ + Duration(1));
    return false;
  } else if (request = relay_.requests(relay_.inbox.position()).next();
             !request || !head.guess->matches(*request)) {
    why = DropReason::mismatch;
  } else if (head.lane == 0) {
    // It never started. As a request of its own, it can lead the rest.
    why = DropReason::failed;
  } else if (now - head.started > context_.fanout->read_ahead_max_age) {
    why = DropReason::age;
  } else if (head.writes_before != context_.database.writes.mark(head.verdict->tables_read)) {
    why = DropReason::write;
  }
  if (why) {
    drop_guesses(*why);
    return false;
  }
  read_ahead_->observe(*request);
  read_ahead_->judge(*head.guess, true);
  head.name = request->name;
  head.request = *request;
  head.request.name = head.name;
  head.request.arguments = head.arguments;
  head.claimed = true;
  head.arrived = now;
  guess_due_.reset();
  return true;
}

bool Wave::advance() {
  pool::Conversation& home = relay_.conversation();
  scheduler_.recover();
  take_arrivals();
  const auto answer_heads = [&] {
    while (!slots_.queue.empty() && !reassembler_.failed() && !home.skipping() && !home.lost()) {
      Slot& head = slots_.queue.front();
      if ((!head.claimed && !claim(head)) || !reassembler_.advance()) return;
      take_arrivals();
    }
    scheduler_.cut(0);
  };
  answer_heads();
  scheduler_.advance();
  // The scheduler may have sent the head back to home.
  answer_heads();
  if (!slots_.queue.empty()) return false;
  if (!home.drained()) {
    home.flush();
    return false;
  }
  reassembler_.report().publish();
  return true;
}

bool Wave::cancel() {
  if (slots_.queue.empty()) return false;
  Slot& head = slots_.queue.front();
  if (!head.claimed) {
    scheduler_.cut(0);
    return true;
  }
  if (slots_.turn == Turn::streaming) {
    if (head.stage == Slot::Stage::running) head.helper->cancel();
    scheduler_.cut(1);
    return true;
  }
  const bool running = slots_.turn == Turn::executing;
  scheduler_.cut(running ? 1 : 0);
  if (!relay_.conversation().drained()) context_.host.cancel(*relay_.home());
  return running;
}

bool Wave::abandon() {
  while (!slots_.queue.empty() && !slots_.queue.back().claimed) {
    scheduler_.cut(slots_.queue.size() - 1, DropReason::gap);
  }
  if (slots_.queue.empty()) return false;
  // All is reads up to the next Sync, where a direct connection would stop; or else up to the end.
  const bool reaches_sync =
      std::ranges::any_of(slots_.queue, [](const Slot& slot) { return slot.request.syncs; });
  const relay::Position end = slots_.queue.back().request.end;
  const std::optional<relay::Message> next = relay_.inbox.at(end.offset);
  if (syncs_ != Syncs::end_wave && (reaches_sync || !next || next->type == 'X')) return true;
  planner_.relay_until({relay_.inbox.end()}, HomeReason::redone);
  scheduler_.redo(0, HomeReason::redone);
  return false;
}

}  // namespace pgfan::fanout
