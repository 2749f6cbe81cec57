#include "proxy/sql/closure.h"

#include <fmt/core.h>

#include <algorithm>

#include "proxy/sql/unread.h"

namespace pgfan::sql {

Closure::Closure(const Uses& statement, Catalog& catalog,
                 std::span<const std::string> safe_functions)
    : catalog_(catalog),
      safe_functions_(safe_functions),
      evidence_(catalog),
      candidates_(evidence_),
      findings_(statement.kind) {
  follow(statement, {});
}

std::optional<Verdict> Closure::judge() && {
  while (!tasks_.empty()) {
    for (; !tasks_.empty(); tasks_.pop_front()) run(tasks_.front());
    for (auto& [entry, place] : candidates_.take_admitted()) follow(entry->uses, std::move(place));
  }
  if (visited_.size() >= kMaxObjects) return std::move(findings_).abandon();
  if (!evidence_.is_complete()) return std::nullopt;
  Verdict verdict = std::move(findings_).finish();
  verdict.stamp = evidence_.stamp();
  return verdict;
}

std::optional<std::span<const Entry>> Closure::resolve(Source source, const Ref& ref,
                                                       const Place& place) {
  // Any expression can meet a cast.
  if (first_visit(Source::casts, kAllCasts, 0, {})) {
    for (const Entry& cast : evidence_.casts()) candidates_.add_cast(cast);
  }
  if (ref.oid == 0) {
    const auto named = evidence_.named(source, ref.name);
    // A new operator makes the server look all names up again.
    if (named && named->size() > 1 && place.depth == Depth::text && source != Source::operators &&
        !std::ranges::all_of(*named, is_builtin, &Entry::oid)) {
      findings_.meet_namesakes();
    }
    return named;
  }
  const std::optional<const Entry*> entry = evidence_.find(source, ref.oid);
  if (!entry) return std::nullopt;
  if (*entry == nullptr) {
    findings_.lose_sight(Reason::temporary_object, "uses an object that is temporary or gone",
                         place);
    return std::nullopt;
  }
  return std::span(*entry, 1);
}

bool Closure::first_visit(Source source, Oid oid, unsigned how, const Place& place) {
  return visited_.size() < kMaxObjects && visited_.emplace(source, oid, how, place.trusted).second;
}

void Closure::follow(const Uses& uses, Place place, Access passed_on) {
  tasks_.push_back({&uses, std::move(place), passed_on});
}

void Closure::run(const Task& task) {
  const Uses& uses = *task.uses;
  findings_.add_code(uses, task.place);
  for (RelationUse use : uses.relations) {
    use.access |= task.passed_on | (uses.locks_rows ? kLock : 0);
    use_relation(use, task.place);
  }
  for (const Call& call : uses.calls) use_function(call, task);
  for (const Ref& ref : uses.operators) use_operator(ref, task.place);
  for (const TypeUse& use : uses.types) use_type(use, task.place);
  for (const std::string& body : uses.blocks) {
    follow(catalog_.read(body, read_plpgsql), task.place.enter_routine("a DO block"));
  }
}

void Closure::use_relation(const RelationUse& use, const Place& place) {
  const auto entries = resolve(Source::relations, use.ref, place);
  if (!entries) return;
  if (entries->empty() && !use.optional && !transition_tables_.contains(use.ref.name)) {
    findings_.add_table(use.ref.name, use.access, place);
    findings_.lose_sight(Reason::temporary_object,
                         fmt::format("uses {}, which is temporary or does not exist", use.ref.name),
                         place);
  }
  for (const Entry& entry : *entries) visit_relation(entry, use.access, Route::direct, place);
}

void Closure::visit_relation(const Entry& entry, Access access, Route route, const Place& place) {
  const RelationRow relation{entry};
  findings_.add_table(entry.name, access, place);
  if (relation.is_foreign()) {
    findings_.obstruct(Reason::foreign_table, fmt::format("uses foreign table {}", entry.name),
                       place);
  } else if (relation.is_sequence()) {
    findings_.obstruct(Reason::session_state,
                       fmt::format("reads sequence {}, which no snapshot covers", entry.name),
                       place);
  }
  const unsigned how = (access << 1U) | static_cast<unsigned>(route);
  if (!first_visit(Source::relations, entry.oid, how, place)) return;

  Place inside =
      place.enter(fmt::format("{} {}", relation.is_view() ? "view" : "table", entry.name));
  inside.builtin = is_builtin(entry.oid);
  if (route == Route::direct) {
    candidates_.note_value(relation.row_type());
    use_types(entry.types, TypeRole::held, inside);
    // A column's new type shows in the table's own row only through a rewrite. There is none if a
    // user's cast spares it, or if the table has no storage.
    if (relation.is_partitioned() || !evidence_.casts().empty()) {
      evidence_.owned(Source::columns, entry.oid);
    }
    if (relation.has_rules()) visit_rules(entry, access, inside);
    if (relation.has_policies()) visit_policies(entry, access, inside);
    if (writes(access)) visit_parents(entry.oid, inside);
  }
  if (relation.has_children()) visit_children(entry, access, inside);
  if (relation.has_triggers() && writes(access)) visit_triggers(entry, access, inside);
  if ((access & (kInsert | kUpdate)) != 0) visit_new_rows(entry, route, inside);
}

void Closure::visit_rules(const Entry& entry, Access access, const Place& inside) {
  if (RelationRow{entry}.is_materialized() && (access & kRefresh) == 0) return;
  if (!RelationRow{entry}.is_view() && !writes(access)) return;
  for (const Entry& rule : evidence_.owned(Source::rules, entry.oid)) {
    if (RuleRow{rule}.is_definition()) {
      follow(rule.uses, inside, access & (kRowChanges | kLock));
    } else if (RuleRow{rule}.applies_to(access)) {
      follow(rule.uses, inside.enter(fmt::format("rule {} on {}", rule.name, entry.name)));
    }
  }
}

void Closure::visit_policies(const Entry& entry, Access access, const Place& inside) {
  for (const Entry& policy : evidence_.owned(Source::policies, entry.oid)) {
    if (!PolicyRow{policy}.applies_to(access)) continue;
    const Place place = inside.enter(fmt::format("policy {} on {}", policy.name, entry.name));
    follow(policy.uses, place);
    if (writes(access)) {
      follow(catalog_.read(PolicyRow{policy}.check_tree(), read_node_tree), place);
    }
  }
}

void Closure::visit_children(const Entry& entry, Access access, const Place& inside) {
  // An update can move a row from one partition to another.
  if ((access & kUpdate) != 0) access |= kRowChanges;
  for (const Entry& child : evidence_.owned(Source::children, entry.oid)) {
    if (ChildRow{child}.is_temporary()) {
      findings_.lose_sight(Reason::temporary_object, "has a temporary child table", inside);
    } else if (!writes(access) && ChildRow{child}.is_leaf_partition()) {
      findings_.add_table(child.name, access, inside);
    } else if (const auto found = resolve(Source::relations, {.oid = child.oid}, inside)) {
      visit_relation(found->front(), access, Route::through_parent, inside);
    }
  }
}

void Closure::visit_parents(Oid relation, const Place& inside) {
  if (!first_visit(Source::parents, relation, 0, inside)) return;
  for (const Entry& parent : evidence_.owned(Source::parents, relation)) {
    findings_.add_table(parent.name, kUpdate, inside);
    visit_parents(parent.oid, inside);
  }
}

void Closure::visit_triggers(const Entry& entry, Access access, const Place& inside) {
  for (const Entry& row : evidence_.owned(Source::triggers, entry.oid)) {
    const TriggerRow trigger{row};
    const Ref other{.oid = trigger.other_table()};
    // TRUNCATE ... CASCADE empties every table that refers to this one.
    if ((access & kTruncate) != 0 && (trigger.events() & kDelete) != 0 && other.oid != 0) {
      use_relation({other, kTruncate}, inside);
    }
    if ((trigger.events() & access) == 0) continue;
    if (const Access cascade = cascade_of(trigger.function()); cascade != 0) {
      use_relation({other, cascade}, inside);
    }
    transition_tables_.insert(trigger.transition_tables().begin(),
                              trigger.transition_tables().end());
    follow(row.uses, inside.enter(fmt::format("trigger {} on {}", row.name, entry.name)));
  }
}

void Closure::visit_new_rows(const Entry& entry, Route route, const Place& inside) {
  if (RelationRow{entry}.has_checks()) {
    for (const Entry& check : evidence_.owned(Source::table_checks, entry.oid)) {
      follow(check.uses, inside);
    }
  }
  // A row routed to a partition has the parent's defaults.
  if (route == Route::through_parent) return;
  for (const Entry& column : evidence_.owned(Source::columns, entry.oid)) {
    follow(column.uses, inside);
    use_types(column.types, TypeRole::filled, inside);
  }
}

void Closure::use_function(const Call& call, const Task& task) {
  const auto entries = resolve(Source::functions, call.ref, task.place);
  // With one argument it may be a cast.
  const bool may_cast =
      call.ref.oid == 0 && call.arguments == 1 && call.notation != Notation::row_field;
  if (may_cast) use_type({call.ref, TypeRole::named, true}, task.place);
  if (!entries) return;
  if (entries->empty() && call.notation == Notation::call && !is_newer_syntax(call.ref.name) &&
      !(may_cast && names_type(call.ref.name))) {
    findings_.obstruct(Reason::unparsed,
                       fmt::format("calls {}(), which does not exist", call.ref.name), task.place);
  }
  const bool clock_in_reach =
      task.place.depth == Depth::text && task.uses->clock_in_reach && entries->size() == 1;
  for (const Entry& entry : *entries) {
    if (call.ref.oid == 0 && !FunctionRow{entry}.accepts(call.arguments)) continue;
    if (call.notation == Notation::row_field &&
        (is_builtin(entry.oid) || entry.types.empty() || !can_take_row(entry.types[0]))) {
      continue;
    }
    visit_function(entry, call, clock_in_reach, task.place);
  }
}

bool Closure::names_type(const std::string& name) {
  const auto types = evidence_.named(Source::types, name);
  return types && !types->empty();
}

void Closure::visit_function(const Entry& entry, const Call& call, bool clock_in_reach,
                             Place place) {
  const FunctionRow function{entry};
  if (is_safe(entry)) {
    place.trusted = true;
    if (!is_builtin(entry.oid)) findings_.lock_late();
  }
  if (!function.is_compiled() && !is_builtin(entry.oid)) findings_.run_user_code();
  if (is_builtin(entry.oid) || (function.is_compiled() && !function.is_aggregate())) {
    findings_.add_call(entry, call, clock_in_reach, place);
  } else if (function.is_volatile()) {
    findings_.add_volatile_call(entry, place);
  }
  if (!first_visit(Source::functions, entry.oid, 0, place)) return;
  const Place inside = place.enter_routine(fmt::format("function {}()", entry.name));
  use_types(entry.types, TypeRole::passed, inside);
  if (!is_builtin(entry.oid)) visit_body(entry, inside);
}

void Closure::visit_body(const Entry& entry, const Place& inside) {
  // Default arguments, and a body in BEGIN ATOMIC.
  follow(entry.uses, inside);
  const FunctionRow function{entry};
  for (const std::string& setting : function.settings()) findings_.add_set_clause(setting, inside);
  if (function.is_aggregate()) {
    for (const Entry& parts : evidence_.owned(Source::aggregate_parts, entry.oid)) {
      follow(parts.uses, inside);
      use_types(parts.types, TypeRole::passed, inside);
    }
  } else if (entry.language == "sql") {
    follow(catalog_.read(entry.code, read_sql_body), inside);
  } else if (entry.language == "plpgsql") {
    follow(catalog_.read(entry.code, read_plpgsql), inside);
  } else if (!function.is_compiled()) {
    follow(catalog_.read(entry.code, read_other_language), inside);
  }
}

bool Closure::is_safe(const Entry& function) const {
  return std::ranges::any_of(safe_functions_, [&](const std::string& name) {
    return name == function.name || name == FunctionRow{function}.schema() + '.' + function.name;
  });
}

void Closure::use_operator(const Ref& ref, const Place& place) {
  const auto entries = resolve(Source::operators, ref, place);
  if (!entries) return;
  const bool needs_type = is_text_operator(ref.name);
  for (const Entry& entry : *entries) {
    if (!first_visit(Source::operators, entry.oid, needs_type ? 1 : 0, place)) continue;
    Place inside = place.enter(fmt::format("operator {}", entry.name));
    if (needs_type) {
      candidates_.add_operator(entry, std::move(inside));
    } else {
      follow(entry.uses, std::move(inside));
    }
  }
}

void Closure::use_type(const TypeUse& use, const Place& place) {
  if (use.ref.oid != 0 && is_builtin(use.ref.oid)) {
    findings_.add_builtin_type(use.ref.oid, use.role);
    if (use.role == TypeRole::named) candidates_.note_target(use.ref.oid);
    return;
  }
  const auto entries = resolve(Source::types, use.ref, place);
  if (!entries) return;
  if (entries->empty() && !use.optional) {
    findings_.lose_sight(
        Reason::temporary_object,
        fmt::format("uses type {}, which is temporary or does not exist", use.ref.name), place);
  }
  for (const Entry& entry : *entries) {
    if (is_builtin(entry.oid)) {
      use_type({{.oid = entry.oid}, use.role}, place);
      candidates_.note_target(TypeRow{entry}.array_type());
    } else {
      visit_type(entry, use.role, place);
    }
  }
}

void Closure::use_types(std::span<const Oid> types, TypeRole role, const Place& place) {
  for (const Oid type : types) {
    if (type != 0) use_type({{.oid = type}, role}, place);
  }
}

void Closure::visit_type(const Entry& entry, TypeRole role, const Place& place) {
  if (!first_visit(Source::types, entry.oid, static_cast<unsigned>(role), place)) return;
  const TypeRow type{entry};
  const Place inside = place.enter(fmt::format("type {}", entry.name));
  candidates_.note_value(entry.oid);
  // A literal compared with a stored array, range or row is built from checked parts.
  const TypeRole parts = role == TypeRole::held && !type.is_domain() ? TypeRole::passed : role;
  use_types(entry.types, parts, inside);
  // Its input and output functions, and a domain's default.
  if (!type.is_domain() || role == TypeRole::filled) follow(entry.uses, inside);
  if (type.is_domain() && role != TypeRole::held) {
    for (const Entry& check : evidence_.owned(Source::domain_checks, entry.oid)) {
      follow(check.uses, place.enter(fmt::format("a check of domain {}", entry.name)));
    }
  }
  if (type.relation() != 0) {
    for (const Entry& column : evidence_.owned(Source::columns, type.relation())) {
      use_types(column.types, parts, inside);
    }
  }
  if (type.is_range()) {
    for (const Entry& range : evidence_.owned(Source::range_parts, entry.oid)) {
      follow(range.uses, inside);
      use_types(range.types, parts, inside);
    }
  }
}

}  // namespace pgfan::sql
