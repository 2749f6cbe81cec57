#include "proxy/sql/builtins.h"

#include "proxy/sql/clock.h"
#include "proxy/sql/lexer.h"

namespace pgfan::sql {
namespace {

bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [text](auto prefix) { return text.starts_with(prefix); });
}

bool has(std::initializer_list<Oid> oids, Oid oid) {
  return std::ranges::find(oids, oid) != oids.end();
}

std::string_view library_of(const Entry& function) {
  if (function.language != "c") return {};
  const std::string_view path = function.code;
  const std::string_view file = path.substr(path.rfind('/') + 1);
  return file.substr(0, file.find('.'));
}

struct LibrarySetting {
  // A prefix, because some carry their version.
  std::string_view library;
  std::string_view name;
};

// Those that any role may set and that can change an answer.
constexpr auto kLibrarySettings = std::to_array<LibrarySetting>({
    {"pg_trgm", "pg_trgm.similarity_threshold"},
    {"pg_trgm", "pg_trgm.word_similarity_threshold"},
    {"pg_trgm", "pg_trgm.strict_word_similarity_threshold"},
    {"pg_bigm", "pg_bigm.similarity_limit"},
    {"pg_bigm", "pg_bigm.enable_recheck"},
    {"pg_bigm", "pg_bigm.gin_key_limit"},
    {"isn", "isn.weak"},
    {"vector", "hnsw.ef_search"},
    {"vector", "hnsw.iterative_scan"},
    {"vector", "hnsw.max_scan_tuples"},
    {"vector", "hnsw.scan_mem_multiplier"},
    {"vector", "ivfflat.probes"},
    {"vector", "ivfflat.iterative_scan"},
    {"vector", "ivfflat.max_probes"},
    {"vector", "diskann.query_search_list_size"},
    {"vector", "diskann.query_rescore"},
    {"vector", "vchordrq.probes"},
    {"vector", "vchordrq.epsilon"},
    {"postgis_raster", "postgis.gdal_vsi_options"},
});

Behaviour behaviour_of_volatile(const FunctionRow& function) {
  const std::string_view name = function.entry.name;
  if (starts_with_any(name, {"pg_sleep", "gen_random_uuid", "uuidv4"}) ||
      is_one_of(name, {"pg_database_size", "pg_tablespace_size"})) {
    return Behaviour::pure;
  }
  if (is_one_of(name, {"pg_relation_size", "pg_table_size", "pg_indexes_size",
                       "pg_total_relation_size"})) {
    return Behaviour::opens_table;
  }
  // Up to PostgreSQL 14 its variant for timetz is volatile. That type counts as a use of the clock.
  if (name == "timezone") return Behaviour::pure;
  if (name == "set_config") return Behaviour::changes_setting;
  if (name == "currval" || name == "lastval") return Behaviour::sequence_state;
  if (name == "current_query") return Behaviour::statement_bound;
  if (name.find("advisory") != std::string_view::npos) {
    return name.find("xact") == std::string_view::npos ? Behaviour::session_lock
                                                       : Behaviour::session_bound;
  }
  if (starts_with_any(name, {"query_to_xml", "cursor_to_xml", "ts_stat", "ts_rewrite"})) {
    return Behaviour::runs_sql;
  }
  // These leave state in the backend that no probe shows.
  if (starts_with_any(name,
                      {"setseed", "pg_backup_", "pg_start_backup", "pg_replication_origin_"})) {
    return Behaviour::unknown;
  }
  const bool known = starts_with_any(name, {"nextval", "setval", "random", "pg_notify", "lo_",
                                            "loread", "lowrite", "pg_logical_emit_message"});
  return known || function.is_parallel_safe() ? Behaviour::changes_data : Behaviour::session_bound;
}

Behaviour behaviour_of_builtin(const FunctionRow& function) {
  if (function.is_volatile()) return behaviour_of_volatile(function);
  const std::string_view name = function.entry.name;
  if (is_clock_function(name)) return Behaviour::transaction_clock;
  if (name == "current_setting") return Behaviour::reads_setting;
  if (name == "statement_timestamp") return Behaviour::statement_bound;
  if ((name == "age" && function.accepts(1)) ||
      starts_with_any(name, {"timetz_in", "pg_timezone_"}) || name == "timetz") {
    return Behaviour::hidden_clock;
  }
  // They run the views, or the domain checks, that a value names.
  if (name.find("_to_xml") != std::string_view::npos ||
      starts_with_any(
          name, {"pg_input_", "domain_in", "array_in", "record_in", "range_in", "multirange_in"})) {
    return name.find("_intersect") != std::string_view::npos ? Behaviour::pure
                                                             : Behaviour::runs_sql;
  }
  if (is_one_of(name, {"pg_show_all_settings", "pg_current_snapshot", "txid_current_snapshot"})) {
    return Behaviour::session_bound;
  }
  if (name.starts_with("pg_get_")) return Behaviour::opens_table;
  if (name.ends_with("_is_visible") ||
      starts_with_any(name, {"has_", "to_reg", "pg_identify_object"}) ||
      is_one_of(name, {"format_type", "oidvectortypes", "pg_describe_object", "current_schema",
                       "row_security_active", "pg_is_other_temp_schema"})) {
    return Behaviour::resolves_values;
  }
  if (function.is_parallel_safe() || name == "_pg_index_position") return Behaviour::pure;
  return Behaviour::session_bound;
}

Behaviour behaviour_of_extension(const FunctionRow& function) {
  const std::string_view library = library_of(function.entry);
  if (function.is_volatile()) {
    if (library == "pgcrypto" && function.entry.name == "gen_random_uuid") return Behaviour::pure;
    return is_one_of(library, {"pgcrypto", "uuid-ossp", "moddatetime", "insert_username", "tcn"})
               ? Behaviour::changes_data
               : Behaviour::unknown;
  }
  if (library == "tablefunc" || (library == "pgxml" && function.entry.name == "xpath_table")) {
    return Behaviour::runs_sql;
  }
  const bool bound = function.is_parallel_restricted() ||
                     is_one_of(library, {"dblink", "postgres_fdw", "sslinfo", "pg_variables"}) ||
                     (library == "isn" && function.entry.name == "isn_weak");
  return bound ? Behaviour::session_bound : Behaviour::pure;
}

// A user's name for a built-in routine hides which rule applies, so only the routines from which
// extensions and range types are made pass.
Behaviour behaviour_of_alias(const FunctionRow& function) {
  const bool harmless = starts_with_any(function.entry.code, {"text",
                                                              "bpchar",
                                                              "varchar",
                                                              "bytea",
                                                              "bool",
                                                              "int2",
                                                              "int4",
                                                              "int8",
                                                              "float",
                                                              "numeric",
                                                              "hash",
                                                              "bt",
                                                              "name",
                                                              "uuid_",
                                                              "md5_",
                                                              "rtrim",
                                                              "ltrim",
                                                              "lower",
                                                              "upper",
                                                              "network_",
                                                              "range_constructor",
                                                              "multirange_constructor",
                                                              "array_agg_"});
  if (!harmless) return Behaviour::unknown;
  return function.is_volatile() ? Behaviour::changes_data : Behaviour::pure;
}

}  // namespace

Behaviour behaviour_of(const Entry& function) {
  if (is_builtin(function.oid)) return behaviour_of_builtin({function});
  return function.language == "c" ? behaviour_of_extension({function})
                                  : behaviour_of_alias({function});
}

std::vector<std::string> library_settings(const Entry& function) {
  std::vector<std::string> names;
  for (const LibrarySetting& setting : kLibrarySettings) {
    if (library_of(function).starts_with(setting.library)) names.emplace_back(setting.name);
  }
  return names;
}

bool is_library_setting(std::string_view name) {
  return std::ranges::find(kLibrarySettings, name, &LibrarySetting::name) != kLibrarySettings.end();
}

bool is_fixed_setting(std::string_view name) {
  return is_one_of(name,
                   {"block_size", "integer_datetimes", "max_function_args", "max_identifier_length",
                    "max_index_keys", "segment_size", "server_encoding", "server_version",
                    "server_version_num", "wal_block_size", "wal_segment_size"});
}

bool is_newer_syntax(std::string_view function) {
  return is_one_of(function, {"json_array", "json_arrayagg", "json_exists", "json_query",
                              "json_scalar", "json_serialize", "json_value", "merge_action"});
}

bool is_text_operator(std::string_view name) {
  return is_one_of(name, {"=", "<>", "<", "<=", ">", ">=", "||", "~", "~*", "!~", "!~*", "~~",
                          "~~*", "!~~", "!~~*"});
}

bool is_name_type(Oid type) {
  // regproc, regprocedure, regoper, regoperator, regclass, regtype, regnamespace and their arrays.
  return has({24, 2202, 2203, 2204, 2205, 2206, 4089, 1008, 2207, 2208, 2209, 2210, 2211, 4090},
             type);
}

bool can_take_row(Oid type) {
  constexpr Oid kFirstGeneratedOid = 10000;
  // record, "any", anyelement, anynonarray, anycompatible, anycompatiblenonarray; then the row
  // types of the catalogs that have a fixed oid.
  return type >= kFirstGeneratedOid || has({2249, 2276, 2283, 2776, 5077, 5079}, type) ||
         has({71, 75, 81, 83, 1248, 2842, 2843, 4066, 6101}, type);
}

Access cascade_of(Oid trigger_function) {
  // RI_FKey_cascade_del; then RI_FKey_cascade_upd, _setnull_* and _setdefault_*.
  if (trigger_function == 1646) return kDelete;
  return has({1647, 1650, 1651, 1652, 1653}, trigger_function) ? kUpdate : 0;
}

}  // namespace pgfan::sql
