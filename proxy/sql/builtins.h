#pragma once

#include <string_view>
#include <vector>

#include "proxy/sql/rows.h"

// What is known of compiled functions and built-in types, beyond what the catalog says.
namespace pgfan::sql {

enum class Behaviour : uint8_t {
  // These are reads.
  pure,
  transaction_clock,  // now(), which with_clock() can replace
  hidden_clock,
  resolves_values,
  opens_table,  // and resolves values
  reads_setting,
  // These are not.
  changes_setting,
  changes_data,  // or gives a new value with each call
  session_lock,
  sequence_state,
  statement_bound,
  session_bound,
  runs_sql,
  unknown,
};

// Of a built-in function, or one in the language C or internal.
Behaviour behaviour_of(const Entry& function);

// The settings of the extension that a C function belongs to. pg_settings hides them until its
// library is loaded.
std::vector<std::string> library_settings(const Entry& function);
bool is_library_setting(std::string_view name);
// A built-in setting that is the same for all connections to one database.
bool is_fixed_setting(std::string_view name);

// Syntax of newer servers that the grammar of 15 takes for a call of this function.
bool is_newer_syntax(std::string_view function);

// Whether two literals make it an operator on text, so that a user's namesake is chosen only for a
// value of one of its own types.
bool is_text_operator(std::string_view name);

// regclass and its relatives.
bool is_name_type(Oid type);
// Whether a function with this first parameter can be called as a column of a table.
bool can_take_row(Oid type);

// Its input and its casts take the offset from today's date.
inline constexpr Oid kTimeTz = 1266;
// to_json() and its relatives apply a cast to this without being told to.
inline constexpr Oid kJson = 114;

// What a foreign key's trigger function does to the other table.
Access cascade_of(Oid trigger_function);

}  // namespace pgfan::sql
