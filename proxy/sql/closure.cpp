#include "proxy/sql/closure.h"

#include <fmt/core.h>

#include "proxy/sql/lexer.h"
#include "proxy/sql/unread.h"

namespace pgfan::sql {

Closure::Closure(const Uses& statement, Catalog& catalog,
                 std::span<const std::string> safe_functions)
    : catalog_(catalog), safe_functions_(safe_functions), findings_(statement.kind) {
  follow(statement, {});
}

std::optional<Verdict> Closure::judge() && {
  do {
    for (; !tasks_.empty(); tasks_.pop_front()) run(tasks_.front());
  } while (admit_candidates());

  if (visited_.size() >= kMaxObjects) {
    findings_.lose_sight(Reason::unparsed, "reaches too many objects to analyse", {});
    return std::move(findings_).finish();
  }
  if (lacks_rows_) return std::nullopt;
  Verdict verdict = std::move(findings_).finish();
  if (!std::ranges::all_of(stamped_.all, &std::set<std::string>::empty)) {
    verdict.stamp = make_stamp(stamped_, digest_);
  }
  return verdict;
}

std::span<const Entry> Closure::rows(Source source, const std::string& key) {
  const Group* const group = catalog_.find(source, key);
  if (group == nullptr) {
    lacks_rows_ = true;
    return {};
  }
  if (is_stamped(source) && stamped_[source].insert(key).second) digest_ ^= group->digest;
  return group->entries;
}

std::span<const Entry> Closure::rows(Source source, Oid owner) {
  return rows(source, std::to_string(owner));
}

std::optional<std::span<const Entry>> Closure::resolve(Source source, const Ref& ref,
                                                       const Place& place) {
  // Any expression can meet a cast.
  if (first_visit(Source::casts, 0, 0, {})) {
    for (const Entry& cast : rows(Source::casts, std::string(kAllCasts))) {
      candidates_.push_back({Source::casts, &cast, Place().enter("a cast")});
    }
  }
  if (ref.oid == 0) {
    const std::span<const Entry> entries = rows(source, ref.name);
    if (catalog_.find(source, ref.name) == nullptr) return std::nullopt;
    return entries;
  }
  const std::optional<const Entry*> entry = catalog_.find(source, ref.oid);
  if (!entry) {
    lacks_rows_ = true;
    return std::nullopt;
  }
  if (*entry == nullptr) {
    findings_.lose_sight(Reason::temporary_object, "uses an object that is temporary or gone",
                         place);
    return std::nullopt;
  }
  if (!is_builtin(ref.oid)) rows(source, (*entry)->name);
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
    Place inside = task.place.enter("a DO block");
    inside.late = true;
    follow(catalog_.read(body, read_plpgsql), inside);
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
      (!may_cast || rows(Source::types, call.ref.name).empty())) {
    findings_.obstruct(Reason::unparsed,
                       fmt::format("calls {}(), which does not exist", call.ref.name), task.place);
  }
  const bool clock_in_reach =
      task.place.outermost && task.uses->clock_in_reach && entries->size() == 1;
  for (const Entry& entry : *entries) {
    if (call.ref.oid == 0 && !FunctionRow{entry}.accepts(call.arguments)) continue;
    if (call.notation == Notation::row_field &&
        (is_builtin(entry.oid) || entry.types.empty() || !can_take_row(entry.types[0]))) {
      continue;
    }
    visit_function(entry, call, clock_in_reach, task.place);
  }
}

void Closure::visit_function(const Entry& entry, const Call& call, bool clock_in_reach,
                             Place place) {
  const FunctionRow function{entry};
  if (is_safe(entry)) {
    place.trusted = true;
    if (!is_builtin(entry.oid)) findings_.lock_late();
  }
  const bool compiled = entry.language == "c" || entry.language == "internal";
  if (!compiled && !is_builtin(entry.oid)) findings_.run_user_code();
  if (is_builtin(entry.oid) || (compiled && !function.is_aggregate())) {
    findings_.add_call(entry, call, clock_in_reach, place);
  } else if (function.is_volatile()) {
    findings_.add_volatile_call(entry, place);
  }
  if (!first_visit(Source::functions, entry.oid, 0, place)) return;
  Place inside = place.enter(fmt::format("function {}()", entry.name));
  inside.late = true;
  use_types(entry.types, TypeRole::passed, inside);
  if (!is_builtin(entry.oid)) visit_body(entry, inside);
}

void Closure::visit_body(const Entry& entry, const Place& inside) {
  // Default arguments, and a body in BEGIN ATOMIC.
  follow(entry.uses, inside);
  // The schema, then the SET clauses.
  for (size_t i = 1; i < entry.words.size(); ++i) {
    findings_.add_set_clause(lowered(entry.words[i].substr(0, entry.words[i].find('='))), inside);
  }
  if (FunctionRow{entry}.is_aggregate()) {
    for (const Entry& parts : rows(Source::aggregate_parts, entry.oid)) {
      follow(parts.uses, inside);
      use_types(parts.types, TypeRole::passed, inside);
    }
  } else if (entry.language == "sql") {
    follow(catalog_.read(entry.code, read_sql_body), inside);
  } else if (entry.language == "plpgsql") {
    follow(catalog_.read(entry.code, read_plpgsql), inside);
  } else if (entry.language != "c" && entry.language != "internal") {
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
  // Two literals make these an operator on text, so a user's needs a value of one of its types.
  const bool needs_type = is_one_of(ref.name, {"=", "<>", "<", "<=", ">", ">=", "||", "~", "~*",
                                               "!~", "!~*", "~~", "~~*", "!~~", "!~~*"});
  for (const Entry& entry : *entries) {
    if (!first_visit(Source::operators, entry.oid, needs_type ? 1 : 0, place)) continue;
    Place inside = place.enter(fmt::format("operator {}", entry.name));
    if (needs_type) {
      candidates_.push_back({Source::operators, &entry, std::move(inside)});
    } else {
      follow(entry.uses, std::move(inside));
    }
  }
}

void Closure::use_type(const TypeUse& use, const Place& place) {
  if (use.ref.oid != 0 && is_builtin(use.ref.oid)) {
    findings_.add_builtin_type(use.ref.oid, use.role);
    if (use.role == TypeRole::named) types_named_.insert(use.ref.oid);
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
      types_named_.insert(TypeRow{entry}.array_type());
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
  types_seen_.insert(entry.oid);
  // A literal compared with a stored array, range or row is built from checked parts.
  const TypeRole parts = role == TypeRole::held && !type.is_domain() ? TypeRole::passed : role;
  use_types(entry.types, parts, inside);
  // Its input and output functions, and a domain's default.
  if (!type.is_domain() || role == TypeRole::filled) follow(entry.uses, inside);
  if (type.is_domain() && role != TypeRole::held) {
    for (const Entry& check : rows(Source::domain_checks, entry.oid)) {
      follow(check.uses, place.enter(fmt::format("a check of domain {}", entry.name)));
    }
  }
  if (type.relation() != 0) {
    for (const Entry& column : rows(Source::columns, type.relation())) {
      use_types(column.types, parts, inside);
    }
  }
  if (type.is_range()) {
    for (const Entry& range : rows(Source::range_parts, entry.oid)) {
      follow(range.uses, inside);
      use_types(range.types, parts, inside);
    }
  }
}

bool Closure::admit_candidates() {
  // An implicit cast can make the operand that an operator needs.
  std::set<Oid> by_cast;
  for (const auto& [source, cast, place] : candidates_) {
    if (source == Source::casts && cast->trait(0) == 'i' && can_occur(cast->number(0), {})) {
      by_cast.insert(cast->number(1));
    }
  }
  std::erase_if(candidates_, [&](const Candidate& candidate) {
    if (!applies(candidate, by_cast)) return false;
    follow(candidate.entry->uses, candidate.place);
    return true;
  });
  return !tasks_.empty();
}

bool Closure::applies(const Candidate& candidate, const std::set<Oid>& by_cast) {
  const Oid left = candidate.entry->number(0);
  const Oid right = candidate.entry->number(1);
  const bool is_operator = candidate.source == Source::operators;
  // Both are asked for, so that one query fetches all the types in question.
  const std::set<Oid> none;
  const bool has_left = can_occur(left, is_operator ? by_cast : none);
  const bool has_right = can_occur(right, is_operator ? by_cast : none);
  if (is_operator) return has_left || has_right;
  if (!has_left || !has_right) return false;
  const bool is_explicit = candidate.entry->trait(0) == 'e';
  return !is_explicit || !is_builtin(right) || right == kJson || types_named_.contains(right);
}

bool Closure::can_occur(Oid type, const std::set<Oid>& also) {
  if (is_builtin(type) || types_seen_.contains(type) || also.contains(type)) return true;
  // What is asked of the type here never changes, so it stays out of the stamp.
  const std::optional<const Entry*> entry = catalog_.find(Source::types, type);
  if (!entry) {
    lacks_rows_ = true;
    return false;
  }
  if (*entry == nullptr) return false;
  // A value of the base type turns into a domain unasked.
  const TypeRow row{**entry};
  return row.is_domain() || (row.is_array() && can_occur(row.element(), also));
}

}  // namespace pgfan::sql
