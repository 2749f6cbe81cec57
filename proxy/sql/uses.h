#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "proxy/sql/verdict.h"

// What one piece of code names and does by itself, before the catalog says what the names mean.
namespace pgfan::sql {

using Oid = uint32_t;
using Reason = metrics::HomeReason;

constexpr bool is_builtin(Oid oid) {
  return oid < 16384;
}

// Text has names; what the catalog stores has oids.
struct Ref {
  std::string name = {};
  Oid oid = 0;
};

// A set of the ways below in which a relation is used.
using Access = unsigned;
inline constexpr Access kSelect = 1U << 0U;
inline constexpr Access kInsert = 1U << 1U;
inline constexpr Access kUpdate = 1U << 2U;
inline constexpr Access kDelete = 1U << 3U;
inline constexpr Access kTruncate = 1U << 4U;
inline constexpr Access kRefresh = 1U << 5U;
// FOR UPDATE and its relatives, which change no row but obey the policies for UPDATE.
inline constexpr Access kLock = 1U << 6U;
inline constexpr Access kRowChanges = kInsert | kUpdate | kDelete;

constexpr bool writes(Access access) {
  return (access & ~(kSelect | kLock)) != 0;
}

struct RelationUse {
  Ref ref;
  Access access = kSelect;
  // It may also be the name of a WITH query.
  bool optional = false;
};

enum class Notation : uint8_t {
  call,         // f(x)
  value_field,  // (x).f, which is f(x) if x has no such field
  row_field,    // t.f, the same where t is sure to be a row
};

struct Call {
  Ref ref;
  size_t arguments = 0;
  Notation notation = Notation::call;
  // If it is a string constant.
  std::string first_argument = {};
  // The third argument, if it is a Boolean constant.
  std::optional<bool> is_local = {};
};

enum class TypeRole : uint8_t {
  held,    // stored values are read, so no domain is checked
  passed,  // in the signature of a function or operator
  named,   // the target of a cast, or the type of a variable
  filled,  // of a column that is written, so that a domain's default may run
};

struct TypeUse {
  Ref ref;
  TypeRole role = TypeRole::named;
  // It may be the name of something else.
  bool optional = false;
};

// Why code is no read. The words follow a subject: "locks rows".
struct Obstacle {
  Reason reason;
  std::string words;
};

struct Uses {
  // Of a whole statement: what it is if it proves to be no read.
  Kind kind = Kind::read;
  std::vector<RelationUse> relations;
  std::vector<Call> calls;
  std::vector<Ref> operators;
  std::vector<TypeUse> types;
  std::vector<std::string> open_names;
  std::vector<std::string> settings_written;
  // The bodies of DO blocks in PL/pgSQL.
  std::vector<std::string> blocks;
  // The first one found.
  std::optional<Obstacle> obstacle;
  Effects effects;
  // By CURRENT_DATE and the like. Calls of now() are in `calls`.
  bool reads_clock = false;
  bool has_clock_literal = false;
  // Whether with_clock() would replace exactly the uses of the clock that the grammar sees.
  bool clock_in_reach = false;
  bool resolves_values = false;
  // Which relations a locking clause covers is not worked out, so it counts for all.
  bool locks_rows = false;
  // Has an exception handler that would hide a helper's lock timeout.
  bool catches_timeouts = false;

  void obstruct(Reason reason, std::string_view words) {
    if (!obstacle) obstacle = {reason, std::string(words)};
  }
  void give_up(Reason reason, std::string_view words) {
    obstruct(reason, words);
    effects.opaque = true;
  }

  // What more than one reader can find.
  void add_row_lock() {
    obstruct(Reason::write, "locks rows");
    locks_rows = true;
  }
  void add_table_sample() {
    obstruct(Reason::volatile_function, "uses TABLESAMPLE, which draws random numbers");
  }
  void add_temporary_name() { give_up(Reason::temporary_object, "names a temporary object"); }
  void add_unknown_syntax() { give_up(Reason::unparsed, "uses syntax that pgfan does not know"); }
};

// The parser takes up to 2 KiB of stack for a byte; this leaves a margin within kParserStackSize.
inline constexpr size_t kMaxParsedText = size_t{128} << 10U;

// Each adds to `uses`, and needs kParserStackSize. What cannot be read becomes an obstacle.
void read_sql(std::string_view text, Uses& uses);
// Of a function in the language SQL.
void read_sql_body(std::string_view body, Uses& uses);
void read_plpgsql(std::string_view body, Uses& uses);
// The text form of pg_node_tree, in which views, policies, defaults and checks are stored.
void read_node_tree(std::string_view tree, Uses& uses);

}  // namespace pgfan::sql
