#include "proxy/fanout/planner.h"

#include <algorithm>
#include <span>

namespace pgfan::fanout {

using metrics::HomeReason;
using relay::Request;
using relay::Statement;
using Action = Plan::Action;

Planner::Rulings& Planner::rulings() {
  if (rulings_.version != relay_.state.version()) rulings_ = {relay_.state.version()};
  return rulings_;
}

void Planner::relay_until(relay::Position end, HomeReason reason) {
  awaiting_drain_.reset();
  relay_until_ = end;
  relay_reason_ = reason;
}

void Planner::note_server(bool saturated) {
  constexpr int kLongestPause = 32;
  pause_ = saturated ? next_pause_ : 0;
  next_pause_ = saturated ? std::clamp(2 * next_pause_, 1, kLongestPause) : 0;
}

Gain Planner::no_gain() const {
  return {context_.fanout->max_per_client,
          context_.database.round_trip.load(std::memory_order_relaxed)};
}

bool Planner::is_cheap(const Statement& statement) const {
  return context_.fanout->min_gain > Duration::zero() && statement.shape &&
         no_gain().is_cheap(*statement.shape);
}

void Planner::count_home(const Statement& statement, HomeReason reason) {
  context_.metrics.home_statements[reason].Increment();
  const bool by_design = reason == HomeReason::small_gain || reason == HomeReason::wave_head ||
                         statement.controls_transaction();
  if (statement.shape && !by_design) statement.shape->stayed_home(reason);
}

Plan Planner::stay_home(const Request& first, HomeReason reason) {
  if (!first.script) {
    count_home(*first.statement, reason);
    return {};
  }
  // All the rest of the Query goes with it.
  for (const auto& piece : std::span(first.script->pieces).subspan(first.begin.piece)) {
    const Statement& statement = *piece.statement;
    count_home(statement, barrier(statement, judge().verdict(statement).get()).value_or(reason));
  }
  return {};
}

Barrier Planner::obstacle() {
  if (context_.fanout->max_per_client == 1) return HomeReason::cap;
  if (relay_.home()->server.empty()) return HomeReason::no_helper;
  if (relay_.state.overflowed()) return HomeReason::session_state;
  // The rest is known only once home has answered all before.
  if (!relay_.conversation().drained()) return std::nullopt;
  if (relay_.transaction.failed()) return HomeReason::failed_transaction;
  if (relay_.transaction.wrote) return HomeReason::after_write;
  return rulings().waves;
}

Requests Planner::read_window(const Request& previous, relay::RequestReader& reader,
                              Wanted& wanted) const {
  Requests window;
  while (window.size() < kWindow) {
    std::optional<Request> next = reader.next();
    const Request& before = window.empty() ? previous : window.back();
    if (!next || judge().barrier_to_wave(*next, &before, &wanted)) break;
    window.push_back(std::move(*next));
  }
  return window;
}

// Judges again, now that no more is to be learnt.
void Planner::confirm(Requests& window, const Request& previous) const {
  for (size_t index = 0; index < window.size(); ++index) {
    const Request& before = index == 0 ? previous : window[index - 1];
    if (judge().barrier_to_wave(window[index], &before)) window.resize(index);
  }
}

// Cuts the window where it gains most. Returns that gain.
Duration Planner::trim(Requests& window, Gain gain) const {
  if (context_.fanout->min_gain == Duration::zero()) return Duration::zero();
  Duration best = gain.value();
  size_t size = 0;
  for (size_t index = 0; index < window.size(); ++index) {
    gain.add(*window[index].statement->shape);
    if (gain.value() < best) continue;
    best = gain.value();
    size = index + 1;
  }
  window.resize(size);
  return best;
}

Requests Planner::extend(const Request& last, relay::RequestReader& reader, Gain gain) {
  Wanted wanted;
  Requests window = read_window(last, reader, wanted);
  trim(window, gain);
  if (window.empty() || research.await(wanted, last.end)) return {};
  confirm(window, last);
  trim(window, gain);
  return window;
}

bool Planner::may_lead(const Request& first) {
  const pool::Conversation& home = relay_.conversation();
  return !home.skipping() && !home.copying_in() && !obstacle() &&
         !judge().barrier_to_wave(first, nullptr);
}

Plan Planner::when_drained(Plan plan) {
  if (relay_.conversation().drain()) return plan;
  awaiting_drain_ = relay_.inbox.position();
  return {Action::wait};
}

Plan Planner::plan(const Request& first, relay::RequestReader& reader) {
  const pool::Conversation& home = relay_.conversation();
  if (home.skipping() || home.copying_in()) return {};
  // Planning again for each reply would make a long wait quadratic.
  if (awaiting_drain_ == first.begin && !home.drained()) return {Action::wait};

  const std::optional<relay::Message> next = relay_.inbox.at(first.end.offset);
  const bool followed = first.end.piece == 0 && next && next->type != 'X';
  pipelines_ = pipelines_ || followed || relay_.busy() || !first.awaited;
  const bool in_batch = followed || relay_.busy() || !first.awaited || first.end.piece > 0 ||
                        first.begin.offset < batch_end_;
  if (in_batch) batch_end_ = relay_.inbox.end();
  if (first.begin < relay_until_) return stay_home(first, relay_reason_);
  if (in_batch || pipelines_) {
    if (std::optional<Plan> writes = plan_writes(first, reader)) return std::move(*writes);
  }
  const Statement& statement = *first.statement;
  const bool may_lead_in = first.script && !first.syncs;
  if (!may_lead_in && (statement.lead != sql::Lead::query || is_cheap(statement))) {
    if (!in_batch) return {};
    return stay_home(first, barrier(statement, nullptr).value_or(HomeReason::small_gain));
  }
  if (!in_batch && !pipelines_) return {};
  return plan_reads(first, reader);
}

// More may be on its way from a client that writes its statements one at a time.
bool Planner::is_worth_leading_alone(const Request& head) const {
  if (!pipelines_ || head.end.offset != relay_.inbox.end()) return false;
  const Duration least = context_.fanout->min_gain;
  if (least == Duration::zero()) return true;
  // The last of several under one Sync has the client waiting.
  if (head.syncs && !head.script && !relay_.conversation().synced()) return false;
  const relay::Shape& shape = *head.statement->shape;
  Gain with_a_twin = no_gain();
  with_a_twin.add(shape);
  with_a_twin.add(shape);
  return with_a_twin.value() >= least;
}

Plan Planner::plan_reads(const Request& first, relay::RequestReader& reader) {
  if (const Barrier found = obstacle()) return stay_home(first, *found);
  // Within a Query, the wave may begin behind SET, BEGIN and reads that are not worth one.
  Requests lead_in;
  Request head = first;
  while (head.script && !head.syncs && is_convertible(*head.statement, nullptr) &&
         (head.statement->lead != sql::Lead::query || is_cheap(*head.statement))) {
    lead_in.push_back(std::exchange(head, *reader.next()));
  }
  Wanted wanted;
  if (const Barrier found = judge().barrier_to_wave(head, nullptr, &wanted))
    return stay_home(first, *found);
  if (is_cheap(*head.statement)) return stay_home(first, HomeReason::small_gain);

  Requests window = read_window(head, reader, wanted);
  const relay::Position end = window.empty() ? head.end : window.back().end;
  Gain gain = no_gain();
  gain.add(*head.statement->shape);
  const bool open_ended = window.empty() && is_worth_leading_alone(head);
  const auto is_worth_it = [&] {
    const Duration best = trim(window, gain);
    return open_ended || (!window.empty() && best >= context_.fanout->min_gain);
  };
  if (!is_worth_it()) {
    relay_until(end, HomeReason::small_gain);
    return stay_home(first, HomeReason::small_gain);
  }
  if (research.await(wanted, first.begin)) return {Action::wait};

  if (const Barrier found = judge().barrier_to_wave(head, nullptr)) {
    if (found == HomeReason::unplanned) relay_until(end, HomeReason::no_helper);
    return stay_home(first, found == HomeReason::unplanned ? HomeReason::no_helper : *found);
  }
  confirm(window, head);
  const bool convertible = std::ranges::all_of(lead_in, [this](const Request& request) {
    const relay::VerdictPtr known = judge().verdict(*request.statement);
    return request.statement->lead != sql::Lead::query || (known && known->kind == sql::Kind::read);
  });
  if (!convertible || !is_worth_it()) return stay_home(first, HomeReason::small_gain);
  if (pause_ > 0 && context_.fanout->min_gain > Duration::zero()) {
    --pause_;
    relay_until(end, HomeReason::small_gain);
    return stay_home(first, HomeReason::small_gain);
  }
  if (!lead_in.empty()) return when_drained({Action::convert, std::move(lead_in)});
  window.insert(window.begin(), std::move(head));
  return when_drained({Action::wave, std::move(window)});
}

std::optional<Plan> Planner::plan_writes(const Request& first, const relay::RequestReader& ahead) {
  const bool named = relay_.state.has_named(relay::kIndependent);
  if (!named && !context_.fanout->group_commit) return std::nullopt;
  const bool independent = named && !rulings().independent && context_.fanout->max_per_client > 1;
  const bool group = context_.fanout->group_commit && !rulings().group_commit;
  const pool::Conversation& home = relay_.conversation();
  if (!home.synced() || (home.drained() && home.status() != 'I')) return std::nullopt;
  const auto is_candidate = [&](const Request& request) {
    const Statement& statement = *request.statement;
    return ends_alone(request) && may_be_independent(statement, nullptr) &&
           (independent || (group && statement.lead == sql::Lead::modify));
  };
  if (!is_candidate(first)) return std::nullopt;

  relay::RequestReader reader = ahead;
  Requests run{first};
  Wanted wanted;
  for (auto next = reader.next(); next && is_candidate(*next) && run.size() < kWindow;
       next = reader.next()) {
    run.push_back(std::move(*next));
  }
  // Independent statements that are written one at a time overlap only if the first waits for more.
  const size_t least = independent && first.end.offset == relay_.inbox.end() ? 1 : 2;
  if (run.size() < least) return std::nullopt;
  for (const Request& request : run) {
    if (!judge().has_fresh_verdict(*request.statement)) wanted.add(request.statement->shape);
  }
  if (research.await(wanted, first.begin)) return Plan{Action::wait};

  if (independent) {
    const auto end = std::ranges::find_if_not(
        run, [this](auto& each) { return judge().may_run_independently(each); });
    run.erase(end, run.end());
    if (run.size() >= least) return when_drained({Action::independent, std::move(run)});
  } else if (judge().may_group(run[0]) && judge().may_group(run[1])) {
    return when_drained({Action::group_commit});
  }
  return std::nullopt;
}

}  // namespace pgfan::fanout
