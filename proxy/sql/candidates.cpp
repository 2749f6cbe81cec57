#include "proxy/sql/candidates.h"

namespace pgfan::sql {

void Candidates::add_operator(const Entry& entry, Place place) {
  operators_.push_back({&entry, std::move(place)});
}

void Candidates::add_cast(const Entry& entry) {
  casts_.push_back({&entry, Place().enter("a cast")});
}

std::vector<Candidates::Candidate> Candidates::take_admitted() {
  // An implicit cast can make the operand that an operator needs.
  std::set<Oid> by_cast;
  for (const Candidate& candidate : casts_) {
    const CastRow cast{*candidate.entry};
    if (cast.is_implicit() && can_occur(cast.source())) by_cast.insert(cast.target());
  }
  std::vector<Candidate> admitted;
  const auto take = [&](std::vector<Candidate>& waiting, auto counts) {
    std::erase_if(waiting, [&](const Candidate& candidate) {
      if (!counts(*candidate.entry)) return false;
      admitted.push_back(candidate);
      return true;
    });
  };
  take(casts_, [&](const Entry& entry) { return admits(CastRow{entry}); });
  take(operators_, [&](const Entry& entry) { return admits(OperatorRow{entry}, by_cast); });
  return admitted;
}

// This and the next ask for both types in any case, so that one query fetches them.
bool Candidates::admits(const CastRow& cast) {
  const bool has_source = can_occur(cast.source());
  const bool has_target = can_occur(cast.target());
  return has_source && has_target &&
         (!cast.is_explicit() || !is_builtin(cast.target()) || cast.target() == kJson ||
          targets_.contains(cast.target()));
}

bool Candidates::admits(const OperatorRow& row, const std::set<Oid>& by_cast) {
  const bool has_left = can_occur(row.left(), by_cast);
  const bool has_right = can_occur(row.right(), by_cast);
  return has_left || has_right;
}

bool Candidates::can_occur(Oid type, const std::set<Oid>& also) {
  if (is_builtin(type) || types_met_.contains(type) || also.contains(type)) return true;
  const Entry* const entry = evidence_.peek(Source::types, type).value_or(nullptr);
  if (entry == nullptr) return false;
  // A value of the base type turns into a domain unasked.
  const TypeRow row{*entry};
  return row.is_domain() || (row.is_array() && can_occur(row.element(), also));
}

}  // namespace pgfan::sql
