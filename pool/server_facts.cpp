#include "pool/server_facts.h"

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>

#include <algorithm>

namespace pgfan::pool {
namespace {

enum Column : uint8_t {
  start_time_column,
  in_recovery,
  read_only,
  max_connections,
  superuser_reserved,
  reserved,
  role_limit,
  database_limit,
  open,
  open_as_role,
  open_in_database,
  role_column,
  database_row,
  open_to_all,
  column_count,
};

}  // namespace

// It runs under a client's search_path, so every name is qualified. A new backend has loaded no
// catalog yet, so it reads no large view and leaves the arithmetic to us. Workers whose kind the
// role may not see are counted as connections, which errs on the safe side.
const std::string_view ServerFacts::kQuery = R"(
select extract(epoch from pg_catalog.pg_postmaster_start_time()),
  pg_catalog.pg_is_in_recovery(),
  pg_catalog.current_setting('transaction_read_only'),
  pg_catalog.current_setting('max_connections'),
  pg_catalog.current_setting('superuser_reserved_connections'),
  pg_catalog.current_setting('reserved_connections', true),
  case when not r.rolsuper then r.rolconnlimit end,
  case when not r.rolsuper then d.datconnlimit end,
  taken.*,
  pg_catalog.current_setting('role'),
  pg_catalog.row_to_json(d),
  pg_catalog.has_table_privilege('public', 'pg_catalog.pg_depend', 'select')
   and pg_catalog.has_table_privilege('public', 'pg_catalog.pg_inherits', 'select')
   and pg_catalog.has_function_privilege('public', 'pg_catalog.pg_show_all_settings()', 'execute')
   and pg_catalog.has_function_privilege('public', 'pg_catalog.pg_export_snapshot()', 'execute')
from pg_catalog.pg_roles r, pg_catalog.pg_database d, lateral (
  select pg_catalog.count(*),
    pg_catalog.count(*) filter (where a.usesysid operator(pg_catalog.=) r.oid),
    pg_catalog.count(*) filter (where a.datid operator(pg_catalog.=) d.oid)
  from pg_catalog.pg_stat_get_activity(null) a
  where a.usesysid is not null and a.datid is not null
    and coalesce(a.backend_type operator(pg_catalog.=) 'client backend', true)) taken
where r.rolname operator(pg_catalog.=) session_user
  and d.datname operator(pg_catalog.=) pg_catalog.current_database())";

void ServerFacts::learn(const protocol::Row& row, const protocol::Parameters& reported) {
  if (row.size() != column_count) {
    const auto standby = reported.find("in_hot_standby");
    const auto by_default = reported.find("default_transaction_read_only");
    if (standby == reported.end() || by_default == reported.end()) return;
    is_standby = standby->second == "on";
    is_read_only = *is_standby || by_default->second == "on";
    return;
  }
  if (row[open_to_all] == "t") start_time = row[start_time_column].value_or("");
  role = row[role_column].value_or("");
  // The column came with PostgreSQL 17.
  has_login_trigger = absl::StrContains(row[database_row].value_or(""), R"("dathasloginevt":true)");
  is_standby = row[in_recovery] == "t";
  is_read_only = row[read_only] == "on";

  const auto number = [&](Column column, int fallback) -> int64_t {
    int value = 0;
    return absl::SimpleAtoi(row[column].value_or(""), &value) && value >= 0 ? value : fallback;
  };
  const auto all = static_cast<int>(number(max_connections, 0));
  if (all == 0) return;
  const auto room =
      static_cast<int>(all - number(superuser_reserved, 0) - number(reserved, 0) - number(open, 0));
  is_superuser = !row[role_limit];
  free_connections = is_superuser ? room : std::max(room, 0);
  const auto left_of = [&](Column limit, Column taken) -> std::optional<int> {
    if (number(limit, -1) < 0) return std::nullopt;
    return static_cast<int>(std::max<int64_t>(number(limit, 0) - number(taken, 0), 0));
  };
  free_for_role = left_of(role_limit, open_as_role);
  free_in_database = left_of(database_limit, open_in_database);
}

}  // namespace pgfan::pool
