#include "proxy/sql/sources.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include "proxy/sql/analysis.h"
#include "proxy/sql/lexer.h"

namespace pgfan::sql {

const std::string_view kCatalogPreamble =
    "SELECT pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true),"
    " pg_catalog.set_config('client_encoding', 'UTF8', true),"
    " pg_catalog.set_config('client_min_messages', 'error', true),"
    " pg_catalog.set_config('statement_timeout', '5s', true),"
    " pg_catalog.set_config('lock_timeout', '500ms', true),"
    " pg_catalog.set_config('jit', 'off', true),"
    " pg_catalog.set_config('max_parallel_workers_per_gather', '0', true),"
    " pg_catalog.set_config('enable_seqscan', 'off', true),"
    " pg_catalog.set_config('enable_indexscan', 'on', true),"
    " pg_catalog.set_config('enable_nestloop', 'on', true)";

namespace {

// The row is x. The first group of fields also goes into the stamp's query, which runs under the
// client's search path, so they name no function or operator without its schema.
struct Select {
  std::string_view catalog;
  std::string_view key;

  std::string_view filter = {};
  // Together they tell a row from all others.
  std::string_view oid = "x.oid";
  std::string_view seed = "0";
  // Of catalogs with many built-in rows, only a user's are stamped.
  std::string_view schema = {};

  std::string_view join = {};
  std::string_view name = "NULL";
  std::string_view traits = "NULL";
  std::string_view numbers = "NULL";
  std::string_view types = "NULL";
  std::string_view functions = "NULL";
  std::string_view tree = "NULL";
  std::string_view language = "NULL";
  std::string_view code = "NULL";
  std::string_view words = "NULL";
};

constexpr std::string_view kIsUsers = "x.oid OPERATOR(pg_catalog.>=) '16384'";

// In the order of Source. Trees and bodies are cut at a length that their readers refuse.
constexpr std::array<Select, kSources> kSelects = {{
    {.catalog = "pg_class",
     .key = "x.relname",
     .filter = "x.relpersistence OPERATOR(pg_catalog.<>) 't'",
     .name = "x.relname",
     .traits = "concat(x.relkind, x.relrowsecurity, x.relhassubclass, x.relhasrules,"
               " x.relhastriggers, x.relchecks > 0::int2)",
     .numbers = "x.reltype",
     .types = "ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = x.oid)"},
    {.catalog = "pg_proc",
     .key = "x.proname",
     .schema = "x.pronamespace",
     .name = "x.proname",
     .traits = "concat(x.prokind, x.provolatile, x.proparallel)",
     .numbers = "concat_ws(' ', x.pronargs, x.pronargdefaults, x.provariadic)",
     .types = "concat_ws(' ', x.proargtypes, x.prorettype, x.proallargtypes)",
     .tree = "CASE WHEN x.oid >= '16384' THEN concat(x.proargdefaults, x.prosqlbody) END",
     .language = "(SELECT lanname FROM pg_language WHERE oid = x.prolang)",
     .code = "CASE WHEN x.oid >= '16384' THEN coalesce(x.probin, x.prosrc) END",
     .words = "concat_ws(chr(10), (SELECT nspname FROM pg_namespace WHERE oid = x.pronamespace),"
              " array_to_string(x.proconfig, chr(10)))"},
    {.catalog = "pg_operator",
     .key = "x.oprname",
     .filter = kIsUsers,
     .schema = "x.oprnamespace",
     .name = "x.oprname",
     .numbers = "concat_ws(' ', x.oprleft, x.oprright)",
     // The planner may put the commutator or the negator in its place.
     .functions = "ARRAY(SELECT oprcode::oid FROM pg_operator"
                  " WHERE oid = ANY (ARRAY[x.oid, x.oprcom, x.oprnegate]))"},
    {.catalog = "pg_type",
     .key = "x.typname",
     .schema = "x.typnamespace",
     .name = "x.typname",
     .traits = "concat(x.typtype, x.typcategory)",
     .numbers = "concat_ws(' ', x.typrelid, x.typarray, x.typelem)",
     .types = "concat_ws(' ', x.typbasetype, x.typelem)",
     .functions = "concat_ws(' ', x.typinput::oid, x.typoutput::oid, x.typreceive::oid,"
                  " x.typsend::oid, x.typmodin::oid, x.typsubscript::oid)",
     .tree = "x.typdefaultbin"},
    {.catalog = "pg_cast",
     .key = "'0'::pg_catalog.oid",
     .filter = kIsUsers,
     .traits = "x.castcontext",
     .numbers = "concat_ws(' ', x.castsource, x.casttarget)",
     .functions = "x.castfunc"},
    {.catalog = "pg_rewrite",
     .key = "x.ev_class",
     .name = "x.rulename",
     .traits = "x.ev_type",
     .tree = "concat(x.ev_qual, ' ', x.ev_action)"},
    {.catalog = "pg_policy",
     .key = "x.polrelid",
     .name = "x.polname",
     .traits = "x.polcmd",
     .tree = "x.polqual",
     .code = "x.polwithcheck"},
    {.catalog = "pg_inherits",
     .key = "x.inhparent",
     .oid = "x.inhrelid",
     .seed = "x.inhparent",
     .join = "JOIN pg_class c ON c.oid = x.inhrelid",
     .name = "c.relname",
     .traits = "concat(c.relkind, c.relpersistence, c.relispartition)"},
    {.catalog = "pg_constraint", .key = "x.contypid", .name = "x.conname", .tree = "x.conbin"},
    {.catalog = "pg_attribute",
     .key = "x.attrelid",
     .filter = "x.attnum OPERATOR(pg_catalog.>) '0'",
     .oid = "x.attrelid",
     .seed = "x.attnum",
     .name = "x.attname",
     .types = "x.atttypid",
     .tree = "(SELECT adbin FROM pg_attrdef"
             " WHERE x.atthasdef AND adrelid = x.attrelid AND adnum = x.attnum)"},
    {.catalog = "pg_trigger",
     .key = "x.tgrelid",
     .name = "x.tgname",
     .numbers = "concat_ws(' ', x.tgtype, x.tgfoid, x.tgconstrrelid)",
     .functions = "x.tgfoid",
     .tree = "x.tgqual",
     .words = "concat_ws(chr(10), x.tgoldtable, x.tgnewtable)"},
    {.catalog = "pg_constraint",
     .key = "x.conrelid",
     .filter = "x.contype = 'c'",
     .name = "x.conname",
     .tree = "x.conbin"},
    {.catalog = "pg_inherits",
     .key = "x.inhrelid",
     .oid = "x.inhparent",
     .join = "JOIN pg_class c ON c.oid = x.inhparent",
     .name = "c.relname"},
    {.catalog = "pg_aggregate",
     .key = "x.aggfnoid",
     .oid = "x.aggfnoid::oid",
     .types = "concat_ws(' ', x.aggtranstype, x.aggmtranstype)",
     .functions = "ARRAY[x.aggtransfn, x.aggfinalfn, x.aggcombinefn, x.aggserialfn,"
                  " x.aggdeserialfn, x.aggmtransfn, x.aggminvtransfn, x.aggmfinalfn]::oid[]"},
    {.catalog = "(SELECT rngtypid AS oid, * FROM pg_range"
                " UNION ALL SELECT rngmultitypid, * FROM pg_range)",
     .key = "x.oid",
     .types = "x.rngsubtype",
     .functions = "concat_ws(' ', x.rngcanonical::oid, x.rngsubdiff::oid)"},
}};

bool is_named(size_t source) {
  return source <= static_cast<size_t>(Source::types);
}

// A row gets a new xmin with each change, except those that VACUUM and ANALYZE make in place.
std::string digest_of(const Select& select) {
  const std::string digest = fmt::format(
      "pg_catalog.hashint8extended(pg_catalog.hashtextextended("
      "x.xmin::pg_catalog.text, {}::pg_catalog.int8), {}::pg_catalog.int8)",
      select.oid, select.seed);
  return select.schema.empty() ? digest : fmt::format("CASE WHEN {} THEN {} END", kIsUsers, digest);
}

std::string condition(const Select& select, std::string_view keys) {
  std::string sql = fmt::format("{} OPERATOR(pg_catalog.=) {}", select.key, keys);
  if (!select.filter.empty()) sql += fmt::format(" AND {}", select.filter);
  if (!select.schema.empty()) {
    sql += fmt::format(
        " AND {0} OPERATOR(pg_catalog.<>) pg_catalog.pg_my_temp_schema()"
        " AND NOT pg_catalog.pg_is_other_temp_schema({0})",
        select.schema);
  }
  return sql;
}

std::string array_literal(const std::set<std::string>& items) {
  std::string literal = "{";
  for (const std::string& item : items) {
    literal += literal.size() > 1 ? ",\"" : "\"";
    for (const char c : item) {
      if (c == '"' || c == '\\') literal += '\\';
      literal += c;
    }
    literal += '"';
  }
  return literal + '}';
}

// No client encoding changes hexadecimal digits.
std::string bytea_literal(std::string_view bytes) {
  return "\\x" + absl::BytesToHexString({bytes.data(), bytes.size()});
}

std::string stamp_branch(size_t source) {
  const Select& select = kSelects.at(source);
  // Behind a subquery the keys are hidden from the planner, which so keeps one generic plan.
  const std::string keys =
      is_named(source)
          ? fmt::format("(SELECT pg_catalog.convert_from(${}, 'UTF8')::pg_catalog.name[])",
                        source + 1)
          : fmt::format("(SELECT ${}::pg_catalog.oid[])", source + 1);
  // Asked for many keys at once, it would read a small catalog from end to end.
  return fmt::format(
      "SELECT d FROM (SELECT pg_catalog.unnest({})) keys(k),"
      " LATERAL (SELECT {} FROM pg_catalog.{} x WHERE {} OFFSET 0) found(d)",
      keys, digest_of(select), select.catalog, condition(select, "k"));
}

std::string stamp_test() {
  std::vector<std::string> branches;
  for (size_t source = 0; is_stamped(static_cast<Source>(source)); ++source) {
    branches.push_back(stamp_branch(source));
  }
  return fmt::format(
      "coalesce((SELECT pg_catalog.bit_xor(d) FROM ({}) digests(d)), '0')"
      " OPERATOR(pg_catalog.=) ${}",
      absl::StrJoin(branches, " UNION ALL "), branches.size() + 1);
}

std::vector<std::string> stamp_parameters(const Stamp& stamp) {
  return stamp.empty() ? make_stamp({}, 0).parameters : stamp.parameters;
}

}  // namespace

protocol::Command fetch_query(const Keys& keys, const Keys& oids) {
  protocol::Command command;
  const auto parameter = [&](const std::set<std::string>& items, std::string_view type) {
    command.parameters.push_back(array_literal(items));
    return fmt::format("${}::{}[]", command.parameters.size(), type);
  };
  std::vector<std::string> branches;
  for (size_t source = 0; source < kSources; ++source) {
    if (keys.all.at(source).empty() && oids.all.at(source).empty()) continue;
    const Select& select = kSelects.at(source);
    std::string wanted = parameter(keys.all.at(source), is_named(source) ? "name" : "oid");
    if (!oids.all.at(source).empty()) {
      wanted += fmt::format(" || ARRAY(SELECT {} FROM {} x WHERE oid = ANY ({}))", select.key,
                            select.catalog, parameter(oids.all.at(source), "oid"));
    }
    const std::string digest = is_stamped(static_cast<Source>(source)) ? digest_of(select) : "0";
    const std::string key = fmt::format("{}{}", select.key, is_named(source) ? "" : "::oid");
    const std::string tree = fmt::format("left(({})::text, 8000000)", select.tree);
    const std::string code = fmt::format("left(({})::text, 1000000)", select.code);
    std::string columns = std::to_string(source);
    for (const std::string_view column : std::initializer_list<std::string_view>{
             key, digest, select.oid, select.name, select.traits, select.numbers, select.types,
             select.functions, tree, select.language, code, select.words}) {
      columns += fmt::format(", ({})::text COLLATE \"C\"", column);
    }
    branches.push_back(fmt::format("SELECT {} FROM {} x {} WHERE {}", columns, select.catalog,
                                   select.join,
                                   condition(select, fmt::format("ANY ({})", wanted))));
  }
  command.sql = fmt::format("{} LIMIT {}", absl::StrJoin(branches, " UNION ALL "), kMaxFetchedRows);
  return command;
}

Stamp make_stamp(const Keys& keys, uint64_t digest) {
  Stamp stamp;
  for (size_t source = 0; is_stamped(static_cast<Source>(source)); ++source) {
    const std::string literal = array_literal(keys.all.at(source));
    stamp.parameters.push_back(is_named(source) ? bytea_literal(literal) : literal);
  }
  stamp.parameters.push_back(std::to_string(static_cast<int64_t>(digest)));
  return stamp;
}

protocol::Command stamp_query(const Stamp& stamp) {
  static const std::string sql = "SELECT " + stamp_test();
  return {sql, stamp_parameters(stamp)};
}

protocol::Command stamp_guard(const Stamp& stamp) {
  // SQL has no RAISE, but a failed cast shows its input in the server's log.
  static const std::string sql = fmt::format(
      "SELECT (CASE WHEN {} THEN 't' ELSE 'pgfan: the schema has changed' END)"
      "::pg_catalog.bool",
      stamp_test());
  return {sql, stamp_parameters(stamp)};
}

}  // namespace pgfan::sql
