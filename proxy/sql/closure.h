#pragma once

#include <deque>
#include <optional>
#include <set>
#include <span>
#include <tuple>

#include "proxy/sql/candidates.h"
#include "proxy/sql/catalog.h"
#include "proxy/sql/evidence.h"
#include "proxy/sql/findings.h"

namespace pgfan::sql {

// One walk from a statement through everything that it can reach in the catalog. Each use_* looks a
// reference up, and each visit_* takes in one row.
class Closure {
 public:
  // A statement that reaches more objects than this is not followed to the end.
  static constexpr size_t kMaxObjects = 50'000;

  // All arguments must outlive it.
  Closure(const Uses& statement, Catalog& catalog, std::span<const std::string> safe_functions);
  Closure(const Closure&) = delete;
  Closure& operator=(const Closure&) = delete;

  // Nothing if the catalog lacks rows. It has then noted all that this walk found missing.
  std::optional<Verdict> judge() &&;

 private:
  struct Task {
    const Uses* uses;
    Place place;
    // A write to a view, or a lock on its rows, goes on to the relations under it.
    Access passed_on = 0;
  };
  enum class Route : uint8_t { direct, through_parent };

  // All that it can mean; nothing while that is not known.
  std::optional<std::span<const Entry>> resolve(Source source, const Ref& ref, const Place& place);
  // `how` tells apart the visits to one object that can lead to different code.
  bool first_visit(Source source, Oid oid, unsigned how, const Place& place);
  void follow(const Uses& uses, Place place, Access passed_on = 0);
  void run(const Task& task);

  void use_relation(const RelationUse& use, const Place& place);
  void visit_relation(const Entry& entry, Access access, Route route, const Place& place);
  void visit_rules(const Entry& entry, Access access, const Place& inside);
  void visit_policies(const Entry& entry, Access access, const Place& inside);
  void visit_children(const Entry& entry, Access access, const Place& inside);
  void visit_parents(Oid relation, const Place& inside);
  void visit_triggers(const Entry& entry, Access access, const Place& inside);
  void visit_new_rows(const Entry& entry, Route route, const Place& inside);

  void use_function(const Call& call, const Task& task);
  bool names_type(const std::string& name);
  void visit_function(const Entry& entry, const Call& call, bool clock_in_reach, Place place);
  void visit_body(const Entry& entry, const Place& inside);
  [[nodiscard]] bool is_safe(const Entry& function) const;

  void use_operator(const Ref& ref, const Place& place);
  void use_type(const TypeUse& use, const Place& place);
  void use_types(std::span<const Oid> types, TypeRole role, const Place& place);
  void visit_type(const Entry& entry, TypeRole role, const Place& place);

  Catalog& catalog_;
  std::span<const std::string> safe_functions_;
  Evidence evidence_;
  Candidates candidates_;
  Findings findings_;
  std::deque<Task> tasks_;
  std::set<std::tuple<Source, Oid, unsigned, bool>> visited_;
  std::set<std::string> transition_tables_;
};

}  // namespace pgfan::sql
