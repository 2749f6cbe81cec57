#include <fmt/core.h>

#include "proxy/sql/closure.h"

namespace pgfan::sql {
namespace {

// pg_rewrite.ev_type and pg_policy.polcmd. A write may always read as well.
bool applies_to(char command, Access access) {
  switch (command) {
    case '2':
      return (access & kUpdate) != 0;
    case 'w':
      return (access & (kUpdate | kLock)) != 0;
    case '3':
    case 'a':
      return (access & kInsert) != 0;
    case '4':
    case 'd':
      return (access & kDelete) != 0;
    default:
      return true;
  }
}

}  // namespace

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
  if (relation.kind() == 'f') {
    findings_.obstruct(Reason::foreign_table, fmt::format("uses foreign table {}", entry.name),
                       place);
  } else if (relation.kind() == 'S') {
    findings_.obstruct(Reason::session_state,
                       fmt::format("reads sequence {}, which no snapshot covers", entry.name),
                       place);
  }
  const unsigned how = (access << 1U) | static_cast<unsigned>(route);
  if (!first_visit(Source::relations, entry.oid, how, place)) return;

  Place inside =
      place.enter(fmt::format("{} {}", relation.kind() == 'v' ? "view" : "table", entry.name));
  inside.builtin = is_builtin(entry.oid);
  if (route == Route::direct) {
    types_seen_.insert(relation.row_type());
    use_types(entry.types, TypeRole::held, inside);
    // A column's new type shows in the table's own row only through a rewrite. There is none if a
    // user's cast spares it, or if the table has no storage.
    if (relation.kind() == 'p' || !rows(Source::casts, std::string(kAllCasts)).empty()) {
      rows(Source::columns, entry.oid);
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
  if (RelationRow{entry}.kind() == 'm' && (access & kRefresh) == 0) return;
  if (RelationRow{entry}.kind() != 'v' && !writes(access)) return;
  for (const Entry& rule : rows(Source::rules, entry.oid)) {
    if (rule.trait(0) == '1') {
      follow(rule.uses, inside, access & (kRowChanges | kLock));
    } else if (applies_to(rule.trait(0), access)) {
      follow(rule.uses, inside.enter(fmt::format("rule {} on {}", rule.name, entry.name)));
    }
  }
}

void Closure::visit_policies(const Entry& entry, Access access, const Place& inside) {
  for (const Entry& policy : rows(Source::policies, entry.oid)) {
    if (!applies_to(policy.trait(0), access)) continue;
    const Place place = inside.enter(fmt::format("policy {} on {}", policy.name, entry.name));
    follow(policy.uses, place);
    if (writes(access)) follow(catalog_.read(policy.code, read_node_tree), place);
  }
}

void Closure::visit_children(const Entry& entry, Access access, const Place& inside) {
  // An update can move a row from one partition to another.
  if ((access & kUpdate) != 0) access |= kRowChanges;
  for (const Entry& child : rows(Source::children, entry.oid)) {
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
  for (const Entry& parent : rows(Source::parents, relation)) {
    findings_.add_table(parent.name, kUpdate, inside);
    visit_parents(parent.oid, inside);
  }
}

void Closure::visit_triggers(const Entry& entry, Access access, const Place& inside) {
  for (const Entry& row : rows(Source::triggers, entry.oid)) {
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
    transition_tables_.insert(row.words.begin(), row.words.end());
    follow(row.uses, inside.enter(fmt::format("trigger {} on {}", row.name, entry.name)));
  }
}

void Closure::visit_new_rows(const Entry& entry, Route route, const Place& inside) {
  if (RelationRow{entry}.has_checks()) {
    for (const Entry& check : rows(Source::table_checks, entry.oid)) follow(check.uses, inside);
  }
  // A row routed to a partition has the parent's defaults.
  if (route == Route::through_parent) return;
  for (const Entry& column : rows(Source::columns, entry.oid)) {
    follow(column.uses, inside);
    use_types(column.types, TypeRole::filled, inside);
  }
}

}  // namespace pgfan::sql
