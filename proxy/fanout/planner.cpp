#include "proxy/fanout/planner.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include <algorithm>
#include <span>

#include "pool/ticket.h"
#include "proxy/sql/analysis.h"

namespace pgfan::fanout {

using metrics::HomeReason;
using relay::Nature;
using relay::Request;
using relay::Statement;
using Action = Plan::Action;
using Block = relay::Transaction::Block;
using Grammar = relay::Script::Grammar;

// What is missing before a window can be trusted.
class Planner::Wanted {
 public:
  void add(const relay::ShapePtr& shape) {
    if (shapes.size() < relay::Inquiry::kMostShapes && std::ranges::count(shapes, shape) == 0) {
      shapes.push_back(shape);
    }
  }

  std::vector<relay::ShapePtr> shapes;
  // The first request of each Query whose grammar is still open.
  Requests queries;
  // While set, what is missing is taken to turn out well.
  bool hopeful = true;
};

void Planner::advance() {
  if (!inquiry_ || !inquiry_->advance()) return;
  inquiry_.reset();
  ++news_;
}

void Planner::inquire(const std::vector<relay::ShapePtr>& shapes) {
  if (inquiry_ || shapes.empty()) return;
  inquiry_ = std::make_unique<relay::Inquiry>(context_, shapes, nullptr);
  advance();
}

bool Planner::refresh_rulings() {
  if (ruled_out_.version != relay_.state.version()) ruled_out_ = {relay_.state.version()};
  return true;
}

void Planner::rule_out_waves(HomeReason reason) {
  refresh_rulings();
  ruled_out_.waves = reason;
}

void Planner::relay_until(relay::Position end, HomeReason reason) {
  relay_until_ = end;
  relay_reason_ = reason;
}

void Planner::report(bool gained) {
  constexpr int kLongestPause = 32;
  pause_ = gained ? 0 : next_pause_;
  next_pause_ = gained ? 0 : std::clamp(2 * next_pause_, 1, kLongestPause);
}

Gain Planner::no_gain() const {
  return {context_.fanout->max_per_client,
          context_.database.round_trip.load(std::memory_order_relaxed)};
}

relay::VerdictPtr Planner::verdict(const Statement& statement) const {
  return statement.shape ? context_.database.shapes.verdict(*statement.shape) : nullptr;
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
    count_home(statement, barrier(statement, verdict(statement).get()).value_or(reason));
  }
  return {};
}

Barrier Planner::obstacle() {
  if (context_.fanout->max_per_client == 1) return HomeReason::cap;
  if (relay_.state.overflowed()) return HomeReason::session_state;
  // The rest is known only once home has answered all before.
  if (!relay_.conversation().drained()) return std::nullopt;
  if (relay_.transaction().block == Block::failed) return HomeReason::failed_transaction;
  if (relay_.transaction().wrote) return HomeReason::after_write;
  refresh_rulings();
  return ruled_out_.waves;
}

Barrier Planner::judge(const Request& request, const Request* previous, Wanted& wanted) {
  const Statement& statement = *request.statement;
  const relay::Shapes& shapes = context_.database.shapes;
  if (const Barrier found = barrier(statement, nullptr)) return found;
  const relay::VerdictPtr known = verdict(statement);
  // A helper checks a read's verdict as it runs it; nothing else would lift a barrier.
  const bool current = known && (known->kind == sql::Kind::read
                                     ? shapes.undisturbed(*statement.shape)
                                     : shapes.fresh(*statement.shape, context_.host.now()));
  if (!current && wanted.hopeful) {
    wanted.add(statement.shape);
  } else if (!known) {
    return HomeReason::unplanned;
  } else if (const Barrier found = barrier(statement, known.get())) {
    return found;
  }
  if (!request.script) {
    // Which statement is the unnamed one is known only at the front.
    const bool identified = request.parses || !request.name.empty() || previous == nullptr;
    return identified ? Barrier() : HomeReason::cursor;
  }
  if (statement.marks.parameters) return HomeReason::unparsed;
  if (previous != nullptr && previous->script == request.script) return std::nullopt;
  // In the middle of a pipeline, a Query ends the transaction but not the skipping after an error.
  const bool at_boundary = previous != nullptr
                               ? previous->syncs
                               : relay_.inbox.split() || relay_.conversation().synced();
  return at_boundary ? judge_script(request, wanted) : HomeReason::utility;
}

Barrier Planner::judge_script(const Request& request, Wanted& wanted) {
  relay::Script& script = *request.script;
  if (request.begin.piece > 0 && relay_.inbox.split()) return std::nullopt;
  bool past_transaction_end = false;
  for (const auto& piece : script.pieces) {
    const Statement& statement = *piece.statement;
    const relay::VerdictPtr known = verdict(statement);
    if (needs_whole_query(statement, known.get())) return HomeReason::session_state;
    // It may leave a transaction open, whose clock the next Query would show.
    const bool chains = statement.lead == sql::Lead::transaction_end && statement.shape &&
                        absl::StrContains(absl::AsciiStrToLower(statement.shape->text), "chain");
    if (chains || (past_transaction_end && statement.lead == sql::Lead::begin)) {
      return HomeReason::hidden_clock;
    }
    past_transaction_end = past_transaction_end || statement.lead == sql::Lead::transaction_end;
    if (statement.controls_transaction() || statement.lead == sql::Lead::set) continue;
    if (!known && statement.shape) wanted.add(statement.shape);
    // All transactions of one Query begin at the same time, which a second Query could not match.
    if (past_transaction_end && (known || !wanted.hopeful) &&
        may_read_clock(statement, known.get())) {
      return HomeReason::hidden_clock;
    }
  }
  if (script.pieces.size() == 1 || script.grammar == Grammar::sound) return std::nullopt;
  if (script.grammar == Grammar::doubtful || !wanted.hopeful) return HomeReason::unparsed;
  wanted.queries.push_back(request);
  return std::nullopt;
}

void Planner::check_grammar(const Request& request) {
  const relay::ScriptPtr& script = request.script;
  if (script->grammar != Grammar::unchecked) return;
  const std::string_view text =
      protocol::Reader(relay_.inbox.at(request.begin.offset)->body()).cstring();
  const size_t count = script->pieces.size();
  if (text.size() <= sql::kShortText) {
    script->grammar = sql::parses_as(text, count) ? Grammar::sound : Grammar::doubtful;
    return;
  }
  script->grammar = Grammar::checking;
  auto sound = std::make_shared<bool>(false);
  context_.host.in_background(
      [sound, count, copy = std::string(text)] { *sound = sql::parses_as(copy, count); },
      [this, sound, script] {
        script->grammar = *sound ? Grammar::sound : Grammar::doubtful;
        ++news_;
      });
}

// Sends for what is wanted, once for each place. True while that is worth waiting for.
bool Planner::await(Wanted& wanted, relay::Position place) {
  const Time now = context_.host.now();
  if (asked_for_ != place) {
    asked_for_ = place;
    asked_at_ = now;
    inquired_ = false;
  }
  if (!inquiry_ && !wanted.shapes.empty() && !std::exchange(inquired_, true)) {
    inquire(wanted.shapes);
  }
  bool waiting = inquiry_ && !wanted.shapes.empty();
  for (const Request& query : wanted.queries) {
    check_grammar(query);
    waiting = waiting || query.script->grammar == Grammar::checking;
  }
  if (!waiting || now >= asked_at_ + kPatience) return false;
  context_.host.wake_at(asked_at_ + kPatience);
  return true;
}

void Planner::fill(Requests& window, const Request* previous, relay::RequestReader& reader,
                   Wanted& wanted) {
  while (window.size() < kWindow) {
    std::optional<Request> next = reader.next();
    if (!next || judge(*next, window.empty() ? previous : &window.back(), wanted)) return;
    window.push_back(std::move(*next));
  }
}

// Judges again, now that no more is to be learnt.
void Planner::confirm(Requests& window, const Request* previous) {
  Wanted nothing;
  nothing.hopeful = false;
  for (size_t index = 0; index < window.size(); ++index) {
    if (judge(window[index], index == 0 ? previous : &window[index - 1], nothing)) {
      window.resize(index);
    }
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
  Requests window;
  Wanted wanted;
  fill(window, &last, reader, wanted);
  trim(window, gain);
  if (window.empty() || await(wanted, last.end)) return {};
  confirm(window, &last);
  trim(window, gain);
  return window;
}

bool Planner::may_lead(const Request& first) {
  Wanted nothing;
  nothing.hopeful = false;
  return !obstacle() && !judge(first, nullptr, nothing);
}

Plan Planner::when_drained(Plan plan) {
  if (relay_.conversation().drained()) return plan;
  awaiting_drain_ = relay_.inbox.position();
  relay_.conversation().flush();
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
  if (const Barrier found = judge(head, nullptr, wanted)) return stay_home(first, *found);
  if (is_cheap(*head.statement)) return stay_home(first, HomeReason::small_gain);

  Requests window;
  fill(window, &head, reader, wanted);
  const relay::Position end = window.empty() ? head.end : window.back().end;
  Gain gain = no_gain();
  gain.add(*head.statement->shape);
  // More may be on its way from a client that writes its statements one at a time.
  const bool open_ended = pipelines_ && end.offset == relay_.inbox.end() && window.empty() &&
                          Gain::time_of(*head.statement->shape) >= 2 * context_.fanout->min_gain;
  const auto is_worth_it = [&] {
    const Duration best = trim(window, gain);
    return open_ended || (!window.empty() && best >= context_.fanout->min_gain);
  };
  if (!is_worth_it()) {
    relay_until(end, HomeReason::small_gain);
    return stay_home(first, HomeReason::small_gain);
  }
  if (await(wanted, first.begin)) return {Action::wait};

  wanted.hopeful = false;
  if (const Barrier found = judge(head, nullptr, wanted)) {
    if (found == HomeReason::unplanned) relay_until(end, HomeReason::no_helper);
    return stay_home(first, found == HomeReason::unplanned ? HomeReason::no_helper : *found);
  }
  confirm(window, &head);
  const bool convertible = std::ranges::all_of(lead_in, [this](const Request& request) {
    const relay::VerdictPtr known = verdict(*request.statement);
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

bool Planner::may_group(const Request& request) const {
  const Statement& statement = *request.statement;
  const relay::Shapes& shapes = context_.database.shapes;
  return ends_alone(request) && statement.lead == sql::Lead::modify && statement.shape &&
         (request.script || request.parses || !request.name.empty()) &&
         shapes.nature(*statement.shape) == Nature::plain_write &&
         shapes.undisturbed(*statement.shape) && statement.shape->expected() < pool::kSlowStatement;
}

std::optional<Plan> Planner::plan_writes(const Request& first, const relay::RequestReader& ahead) {
  const bool named = relay_.state.has_named(relay::kIndependent);
  if (!named && !context_.fanout->group_commit) return std::nullopt;
  refresh_rulings();
  const bool independent = named && !ruled_out_.independent && context_.fanout->max_per_client > 1;
  const bool group = context_.fanout->group_commit && !ruled_out_.group_commit;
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
    const relay::ShapePtr& shape = request.statement->shape;
    const bool fresh =
        verdict(*request.statement) && context_.database.shapes.fresh(*shape, context_.host.now());
    if (!fresh) wanted.add(shape);
  }
  if (await(wanted, first.begin)) return Plan{Action::wait};

  if (independent) {
    const auto end = std::ranges::find_if_not(run, [this](auto& each) { return may_split(each); });
    run.erase(end, run.end());
    if (run.size() >= least) return when_drained({Action::independent, std::move(run)});
  } else if (may_group(run[0]) && may_group(run[1])) {
    return when_drained({Action::group_commit});
  }
  return std::nullopt;
}

bool Planner::may_split(const Request& request) const {
  const relay::VerdictPtr known = verdict(*request.statement);
  return known && context_.database.shapes.undisturbed(*request.statement->shape) &&
         ends_alone(request) && is_reproducible(request) &&
         may_be_independent(*request.statement, known.get());
}

}  // namespace pgfan::fanout
