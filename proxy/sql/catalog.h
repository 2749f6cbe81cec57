#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "proxy/sql/sources.h"
#include "proxy/sql/uses.h"

namespace pgfan::sql {

// One catalog row. What a field holds depends on the source; see the views below and sources.cpp.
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
  [[nodiscard]] char kind() const { return entry.trait(0); }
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
  [[nodiscard]] std::string schema() const { return entry.words.empty() ? "" : entry.words[0]; }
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
};

// The rows under one key.
struct Group {
  std::vector<Entry> entries;
  uint64_t digest = 0;
};

// The part of the catalog read so far. Asking for more makes a note of it for the next query.
// Pointers hold until the next load().
class Catalog {
 public:
  // Null until it has been fetched.
  const Group* find(Source source, const std::string& key);
  // Nothing until it has been fetched; then null if it is gone or temporary.
  std::optional<const Entry*> find(Source source, Oid oid);
  // What code in SQL or PL/pgSQL, or a node tree, uses. Each text is read once.
  const Uses& read(const std::string& code, void (*reader)(std::string_view, Uses&));

  protocol::Command next_query();
  // False if the rows are not all that was asked for.
  [[nodiscard]] bool load(const protocol::Rows& rows);

 private:
  BySource<std::map<std::string, Group>> groups_;
  BySource<std::map<Oid, const Entry*>> by_oid_;
  std::map<void (*)(std::string_view, Uses&), std::map<std::string, Uses>> code_;
  Keys wanted_keys_;
  Keys wanted_oids_;
};

}  // namespace pgfan::sql
