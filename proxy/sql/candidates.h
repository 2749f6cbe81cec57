#pragma once

#include <set>
#include <vector>

#include "proxy/sql/evidence.h"
#include "proxy/sql/findings.h"

namespace pgfan::sql {

// Users' operators and casts that count only once the types they need have turned up. Otherwise one
// doubtful "=" would keep every statement on home. The evidence must outlive it.
class Candidates {
 public:
  struct Candidate {
    const Entry* entry;
    Place place;
  };

  explicit Candidates(Evidence& evidence) : evidence_(evidence) {}

  void add_operator(const Entry& entry, Place place);
  void add_cast(const Entry& entry);
  // A user's type of which the statement can meet a value.
  void note_value(Oid type) { types_met_.insert(type); }
  // A built-in type that the statement casts to.
  void note_target(Oid type) { targets_.insert(type); }

  // Hands over those that have come to count.
  std::vector<Candidate> take_admitted();

 private:
  bool admits(const CastRow& cast);
  bool admits(const OperatorRow& row, const std::set<Oid>& by_cast);
  bool can_occur(Oid type, const std::set<Oid>& also = {});

  Evidence& evidence_;
  std::vector<Candidate> operators_;
  std::vector<Candidate> casts_;
  std::set<Oid> types_met_;
  std::set<Oid> targets_;
};

}  // namespace pgfan::sql
