#include "proxy/fanout/rules.h"

#include <absl/strings/match.h>

namespace pgfan::fanout {

using metrics::HomeReason;
using sql::Lead;

Barrier barrier(const relay::Statement& statement, const sql::Verdict* verdict) {
  if (statement.controls_transaction()) return HomeReason::utility;
  if (!statement.shape || statement.declares_unjudged_type) return HomeReason::unparsed;
  if (verdict != nullptr && verdict->kind != sql::Kind::read) return verdict->reason;
  if (statement.lead == Lead::modify) return HomeReason::write;
  if (statement.lead != Lead::query) return HomeReason::utility;
  return std::nullopt;
}

bool is_convertible(const relay::Statement& statement, const sql::Verdict* verdict) {
  if (statement.marks.parameters) return false;
  return statement.lead == Lead::set || statement.lead == Lead::begin ||
         !barrier(statement, verdict);
}

bool needs_whole_query(const relay::Statement& statement, const sql::Verdict* verdict) {
  // These keep the text of their Query for pg_prepared_statements and pg_cursors.
  const bool keeps_text =
      statement.lead == Lead::prepare ||
      (statement.shape && absl::StartsWithIgnoreCase(statement.shape->text, "declare"));
  return statement.marks.needs_whole_query || keeps_text || statement.lead == Lead::execute ||
         (verdict != nullptr && verdict->effects.reads_statement);
}

bool may_read_clock(const relay::Statement& statement, const sql::Verdict* verdict) {
  return verdict == nullptr || verdict->kind != sql::Kind::read ||
         verdict->clock != sql::ClockUse::none || statement.marks.clock_literal;
}

bool may_be_independent(const relay::Statement& statement, const sql::Verdict* verdict) {
  const Lead lead = statement.lead;
  if (!statement.shape || (lead != Lead::query && lead != Lead::modify && lead != Lead::other)) {
    return false;
  }
  if (verdict == nullptr || verdict->kind == sql::Kind::read) return true;
  // CREATE INDEX counts as a change of session objects only for what it may do to a temporary
  // table.
  const sql::Effects& does = verdict->effects;
  return verdict->kind == sql::Kind::write && !does.sets_session && !does.sets_unknown_name &&
         !does.reads_session && !does.reads_sequence_state &&
         (!does.changes_session_objects || (does.ddl && lead == Lead::other));
}

bool is_reproducible(const relay::Request& request) {
  if (request.script || request.parses) return true;
  // The types of the unnamed statement's parameters were never asked for.
  const sql::Marks marks = request.statement->marks;
  return !request.name.empty() && !marks.date_literal && !marks.clock_literal;
}

bool may_mean_others(const relay::Request& request, const relay::VerdictPtr& verdict) {
  return verdict->has_namesakes && !request.script && !request.parses &&
         request.statement->parsed_under.lock() != verdict;
}

bool ends_alone(const relay::Request& request) {
  return request.syncs && (!request.script || request.script->pieces.size() == 1);
}

}  // namespace pgfan::fanout
