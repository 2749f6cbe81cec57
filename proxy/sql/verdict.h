#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "metrics/labels.h"
#include "protocol/values.h"

namespace pgfan::sql {

enum class Kind : uint8_t {
  // Changes nothing, and needs nothing of home but settings, clock and snapshot.
  read,
  // May change data and can run alone in autocommit on any backend: DML, SELECT FOR UPDATE, calls
  // of volatile functions, CALL, REFRESH MATERIALIZED VIEW, CREATE INDEX, VACUUM, ANALYZE.
  write,
  other,
};

enum class ClockUse : uint8_t {
  none,
  in_text,  // with_clock() reaches every use
  hidden,   // in a view, a policy or a function
};

// What a statement may do, with everything that it calls or fires.
struct Effects {
  // Leaves a setting changed past the transaction (also the role).
  bool sets_session : 1 = false;
  // Changes a setting for the transaction.
  bool sets_local : 1 = false;
  // Leaves changed a setting whose name is computed.
  bool sets_unknown_name : 1 = false;
  // Creates or drops a temporary object, LISTEN, session advisory lock, held cursor or SQL-level
  // prepared statement. All DDL but CREATE INDEX counts.
  bool changes_session_objects : 1 = false;
  // currval, lastval.
  bool reads_sequence_state : 1 = false;
  // Any other use of what only this session has, such as pg_backend_pid, pg_settings, or a setting
  // that is not mirrored or whose name is computed.
  bool reads_session : 1 = false;
  // current_query, statement_timestamp; also where opaque code has the word.
  bool reads_statement : 1 = false;
  // May change the catalog.
  bool ddl : 1 = false;
  // Runs code that pgfan could not read (dynamic SQL, another language, volatile C, unparsed text,
  // event triggers), so that any of the above may be true as well.
  bool opaque : 1 = false;

  Effects& operator|=(const Effects& more) {
    sets_session |= more.sets_session;
    sets_local |= more.sets_local;
    sets_unknown_name |= more.sets_unknown_name;
    changes_session_objects |= more.changes_session_objects;
    reads_sequence_state |= more.reads_sequence_state;
    reads_session |= more.reads_session;
    reads_statement |= more.reads_statement;
    ddl |= more.ddl;
    opaque |= more.opaque;
    return *this;
  }
};

// The catalog rows that a verdict rests on.
struct Stamp {
  // The arguments of stamp_query(): where to look, and a digest of what was there.
  std::vector<std::string> parameters;

  // True if the verdict rests on no row, and so never needs a check.
  [[nodiscard]] bool empty() const { return parameters.empty(); }
  bool operator==(const Stamp&) const = default;
};

// Holds for every role and search path: a name stands for all objects so named, in any schema but
// the temporary ones.
struct Verdict {
  Kind kind = Kind::other;
  // Unless it is a read: why not, and the cause and cure in words. Holds no constant of the text.
  metrics::HomeReason reason = metrics::HomeReason::unparsed;
  std::string explanation;
  ClockUse clock = ClockUse::none;
  Effects effects;
  // Opens tables only while it executes (inside functions), so Bind does not lock them all.
  bool locks_late = false;
  // Reaches a function whose body CREATE OR REPLACE can change.
  bool runs_user_code = false;
  // Looks up relations or types from values (regclass and the like, or dynamic SQL in a safe
  // function), so may meet a temporary one.
  bool resolves_values = false;
  // A name in its text stands for several objects, so one may have come to shadow another.
  bool has_namesakes = false;
  // Unqualified relation and type names, which a temporary object could shadow.
  std::vector<std::string> open_names;
  // Custom settings that it can read, and that it can set. Lower case. The first also has
  // application_name if that is read.
  std::vector<std::string> settings_read;
  std::vector<std::string> settings_written;
  // Bare names, with the partitions, parents, triggers and cascades that they lead to.
  std::vector<std::string> tables_read;
  std::vector<std::string> tables_written;
  Stamp stamp;
};

// The built-in settings that helpers always get from home, and so the only changeable ones that a
// read may name. None is privileged, and all exist in every supported server version.
inline constexpr std::array kMirroredSettings = std::to_array<std::string_view>({
    "search_path",
    "timezone",
    "datestyle",
    "intervalstyle",
    "timezone_abbreviations",
    "extra_float_digits",
    "bytea_output",
    "xmlbinary",
    "xmloption",
    "array_nulls",
    "standard_conforming_strings",
    "backslash_quote",
    "transform_null_equals",
    "quote_all_identifiers",
    "lc_monetary",
    "lc_numeric",
    "lc_time",
    "default_text_search_config",
    "gin_fuzzy_search_limit",
    "row_security",
    "client_min_messages",
    "client_encoding",
    "statement_timeout",
    "session_authorization",
    "role",
});

// One row, one column: "t" if the catalog rows are as stamped, else "f". Fixed SQL, which callers
// keep prepared; safe under any role and settings. Run it in READ COMMITTED.
protocol::Command stamp_query(const Stamp& stamp);
// The same, but raises an error in place of "f", so that the server skips what is sent behind it.
protocol::Command stamp_guard(const Stamp& stamp);

}  // namespace pgfan::sql
