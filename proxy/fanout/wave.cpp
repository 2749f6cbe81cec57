#include "proxy/fanout/wave.h"

#include <algorithm>

#include "proxy/fanout/staffing.h"

namespace pgfan::fanout {
namespace {

using metrics::DropReason;
using metrics::HomeReason;
using Block = relay::Transaction::Block;

sql::ClockUse clock_use(const Slot& slot) {
  const auto arguments = protocol::Arguments::decode(slot.request.arguments);
  const bool in_value = slot.request.statement->marks.clock_literal ||
                        (arguments && std::ranges::any_of(arguments->values, [](const auto& value) {
                           return value && sql::names_clock(*value);
                         }));
  return in_value ? sql::ClockUse::hidden : slot.verdict->clock;
}

}  // namespace

Wave::Wave(relay::Context& context, relay::Relay& relay, Planner& planner, const Requests& requests,
           ReadAhead* read_ahead, std::vector<Guess> guesses)
    : context_(context),
      relay_(relay),
      planner_(planner),
      scheduler_(context, relay, slots_),
      reassembler_(context, relay, planner, slots_, scheduler_) {
  pool::Conversation& home = relay.conversation();
  if (relay.transaction.block == Block::open) syncs_ = Syncs::pass;
  if (home.idle()) syncs_ = Syncs::commit;
  span_ = std::make_shared<Span>(Span{.is_first = true, .begins_here = syncs_ == Syncs::commit});
  for (const relay::Request& request : requests) admit(request);
  if (read_ahead != nullptr) claims_.emplace(context, relay, *read_ahead, scheduler_);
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
      !relay.transaction.has_savepoint && !(first.is_whole() && first.statements == 1);
  relay.state.ask(*relay.home(), pool::Route::quiet, shares_snapshot,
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
  slot.request.keep(request);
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
  const sql::Dialect read_as = relay_.reported.dialect();
  const bool misread =
      (settings.text("standard_conforming_strings") == "on") != read_as.standard_strings ||
      (read_as.utf8 && settings.text("client_encoding") != "UTF8");
  const int cap = client_cap(context_, *reading);
  Barrier barrier;
  if (reading->wrote) {
    relay_.transaction.wrote = true;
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
    reader.assume(slot.request);
  }
  const Requests more = planner_.extend(last, reader, gain);
  for (const relay::Request& request : more) admit(request);
  if (more.size() == Planner::kWindow) seen_ = {};
}

void Wave::answer_heads() {
  const pool::Conversation& home = relay_.conversation();
  while (!slots_.queue.empty() && !reassembler_.failed() && !home.skipping() && !home.lost()) {
    Slot& head = slots_.queue.front();
    if ((!head.claimed && !claims_->claim(head)) || !reassembler_.advance()) return;
    take_arrivals();
  }
  scheduler_.cut(0);
}

bool Wave::advance() {
  scheduler_.recover();
  take_arrivals();
  answer_heads();
  scheduler_.advance();
  // The scheduler may have sent the head back to home.
  answer_heads();
  if (!slots_.queue.empty() || !relay_.conversation().drain()) return false;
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

bool Wave::abandon(uint64_t until) {
  while (!slots_.queue.empty() && !slots_.queue.back().claimed) {
    scheduler_.cut(slots_.queue.size() - 1, DropReason::gap);
  }
  if (slots_.queue.empty()) return false;
  if (syncs_ != Syncs::end_wave && slots_.queue.back().request.end.offset >= until) return true;
  planner_.relay_until({relay_.inbox.end()}, HomeReason::redone);
  scheduler_.redo(0, HomeReason::redone);
  return false;
}

}  // namespace pgfan::fanout
