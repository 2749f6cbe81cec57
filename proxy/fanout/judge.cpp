#include "proxy/fanout/judge.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include "pool/ticket.h"

namespace pgfan::fanout {
namespace {

using metrics::HomeReason;
using relay::Request;
using relay::Statement;
using sql::Lead;

bool chains(const Statement& statement) {
  return statement.lead == Lead::transaction_end && statement.shape &&
         absl::StrContains(absl::AsciiStrToLower(statement.shape->text), "chain");
}

}  // namespace

Barrier Judge::barrier_to_wave(const Request& request, const Request* previous,
                               Wanted* wanted) const {
  const Statement& statement = *request.statement;
  if (const Barrier found = barrier(statement, nullptr)) return found;
  if (!is_read_alike(statement)) return HomeReason::session_state;
  const relay::VerdictPtr known = verdict(statement);
  // A helper checks a read's verdict as it runs it; nothing else would lift a barrier.
  const bool current =
      known && (known->kind == sql::Kind::read ? shapes_.undisturbed(*statement.shape)
                                               : shapes_.fresh(*statement.shape, now_));
  if (!current && wanted != nullptr) {
    wanted->add(statement.shape);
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
  if (previous == nullptr && relay_.inbox.split()) return std::nullopt;
  // In the middle of a pipeline, a Query ends the transaction but not the skipping after an error.
  const bool at_boundary = previous != nullptr ? previous->syncs : relay_.conversation().synced();
  return at_boundary ? barrier_to_splitting(request, wanted) : HomeReason::utility;
}

Barrier Judge::barrier_to_splitting(const Request& request, Wanted* wanted) const {
  using Grammar = relay::Script::Grammar;
  const relay::Script& script = *request.script;
  // All transactions of one Query begin at the same time, which a second Query could not match.
  bool in_later_transaction = false;
  for (const auto& piece : script.pieces) {
    const Statement& statement = *piece.statement;
    const relay::VerdictPtr known = verdict(statement);
    if (needs_whole_query(statement, known.get())) return HomeReason::session_state;
    if (chains(statement) || (in_later_transaction && statement.lead == Lead::begin)) {
      return HomeReason::hidden_clock;
    }
    in_later_transaction = in_later_transaction || statement.lead == Lead::transaction_end;
    if (statement.controls_transaction() || statement.lead == Lead::set) continue;
    if (!known && statement.shape && wanted != nullptr) {
      wanted->add(statement.shape);
    } else if (in_later_transaction && may_read_clock(statement, known.get())) {
      return HomeReason::hidden_clock;
    }
  }
  if (script.pieces.size() == 1 || script.grammar == Grammar::sound) return std::nullopt;
  if (script.grammar == Grammar::doubtful || wanted == nullptr) return HomeReason::unparsed;
  wanted->queries.push_back(request);
  return std::nullopt;
}

bool Judge::may_group(const Request& request) const {
  const Statement& statement = *request.statement;
  return ends_alone(request) && statement.lead == Lead::modify && statement.shape &&
         (request.script || request.parses || !request.name.empty()) &&
         shapes_.nature(*statement.shape) == relay::Nature::plain_write &&
         shapes_.undisturbed(*statement.shape) &&
         statement.shape->expected() < pool::kSlowStatement;
}

bool Judge::may_run_independently(const Request& request) const {
  const Statement& statement = *request.statement;
  const relay::VerdictPtr known = verdict(statement);
  // No helper checks a write's verdict, so it must be fresh.
  return known && has_fresh_verdict(statement) && ends_alone(request) && is_reproducible(request) &&
         is_read_alike(statement) && !may_mean_others(request, known) &&
         may_be_independent(statement, known.get());
}

}  // namespace pgfan::fanout
