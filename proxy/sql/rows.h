#pragma once

#include <string>
#include <vector>

#include "proxy/sql/uses.h"

// Catalog rows as sources.cpp fetches them. Each view names the fields of one source, and must not
// outlive its Entry.
namespace pgfan::sql {

// One catalog row. What a field holds depends on the source.
struct Entry {
  Oid oid = 0;
  std::string name;
  // One letter for each fact.
  std::string traits;
  std::vector<Oid> numbers;
  std::vector<Oid> types;
  std::string language;
  // A function's body, library or symbol, or a policy's WITH CHECK.
  std::string code;
  std::vector<std::string> words;
  // Its support functions, and what its stored expression uses.
  Uses uses;

  [[nodiscard]] char trait(size_t index) const {
    return index < traits.size() ? traits[index] : '\0';
  }
  [[nodiscard]] Oid number(size_t index) const {
    return index < numbers.size() ? numbers[index] : 0;
  }
};

struct RelationRow {
  const Entry& entry;
  [[nodiscard]] bool is_view() const { return entry.trait(0) == 'v'; }
  [[nodiscard]] bool is_materialized() const { return entry.trait(0) == 'm'; }
  [[nodiscard]] bool is_partitioned() const { return entry.trait(0) == 'p'; }
  [[nodiscard]] bool is_foreign() const { return entry.trait(0) == 'f'; }
  [[nodiscard]] bool is_sequence() const { return entry.trait(0) == 'S'; }
  [[nodiscard]] bool has_policies() const { return entry.trait(1) == 't'; }
  [[nodiscard]] bool has_children() const { return entry.trait(2) == 't'; }
  [[nodiscard]] bool has_rules() const { return entry.trait(3) == 't'; }
  [[nodiscard]] bool has_triggers() const { return entry.trait(4) == 't'; }
  [[nodiscard]] bool has_checks() const { return entry.trait(5) == 't'; }
  [[nodiscard]] Oid row_type() const { return entry.number(0); }
};

struct ChildRow {
  const Entry& entry;
  [[nodiscard]] bool is_temporary() const { return entry.trait(1) == 't'; }
  // Such a table can never have children of its own.
  [[nodiscard]] bool is_leaf_partition() const {
    return entry.trait(0) == 'r' && entry.trait(2) == 't';
  }
};

struct FunctionRow {
  const Entry& entry;
  [[nodiscard]] bool is_aggregate() const { return entry.trait(0) == 'a'; }
  [[nodiscard]] bool is_procedure() const { return entry.trait(0) == 'p'; }
  [[nodiscard]] bool is_volatile() const { return entry.trait(1) == 'v'; }
  [[nodiscard]] bool is_parallel_safe() const { return entry.trait(2) == 's'; }
  [[nodiscard]] bool is_parallel_restricted() const { return entry.trait(2) == 'r'; }
  [[nodiscard]] bool accepts(size_t arguments) const {
    // These also take WITHIN GROUP columns or OUT parameters.
    if (is_aggregate() || is_procedure()) return true;
    return arguments + entry.number(1) >= entry.number(0) &&
           (arguments <= entry.number(0) || entry.number(2) != 0);
  }
  [[nodiscard]] bool is_compiled() const {
    return entry.language == "c" || entry.language == "internal";
  }
  [[nodiscard]] std::string schema() const { return entry.words.empty() ? "" : entry.words[0]; }
  // The settings of its SET clauses, in lower case.
  [[nodiscard]] std::vector<std::string> settings() const;
};

struct OperatorRow {
  const Entry& entry;
  // 0 for a prefix operator.
  [[nodiscard]] Oid left() const { return entry.number(0); }
  [[nodiscard]] Oid right() const { return entry.number(1); }
};

struct CastRow {
  const Entry& entry;
  [[nodiscard]] bool is_implicit() const { return entry.trait(0) == 'i'; }
  [[nodiscard]] bool is_explicit() const { return entry.trait(0) == 'e'; }
  [[nodiscard]] Oid source() const { return entry.number(0); }
  [[nodiscard]] Oid target() const { return entry.number(1); }
};

struct RuleRow {
  const Entry& entry;
  // The query of a view.
  [[nodiscard]] bool is_definition() const { return entry.trait(0) == '1'; }
  [[nodiscard]] bool applies_to(Access access) const;
};

struct PolicyRow {
  const Entry& entry;
  [[nodiscard]] bool applies_to(Access access) const;
  [[nodiscard]] const std::string& check_tree() const { return entry.code; }
};

struct TypeRow {
  const Entry& entry;
  [[nodiscard]] bool is_domain() const { return entry.trait(0) == 'd'; }
  [[nodiscard]] bool is_range() const { return entry.trait(0) == 'r' || entry.trait(0) == 'm'; }
  [[nodiscard]] bool is_array() const { return entry.trait(0) == 'b' && entry.trait(1) == 'A'; }
  [[nodiscard]] Oid relation() const { return entry.number(0); }
  [[nodiscard]] Oid array_type() const { return entry.number(1); }
  [[nodiscard]] Oid element() const { return entry.number(2); }
};

struct TriggerRow {
  const Entry& entry;
  [[nodiscard]] Access events() const;
  [[nodiscard]] Oid function() const { return entry.number(1); }
  // Of a foreign key: the table at its other end.
  [[nodiscard]] Oid other_table() const { return entry.number(2); }
  [[nodiscard]] const std::vector<std::string>& transition_tables() const { return entry.words; }
};

}  // namespace pgfan::sql
