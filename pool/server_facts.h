#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "protocol/values.h"

namespace pgfan::pool {

// What a new backend said about its server. A fact it would not give is empty or zero.
struct ServerFacts {
  // Equal on two connections only if both reach the same run of the same server. It is the text of
  // `extract(epoch from pg_postmaster_start_time())`. Also left empty if the catalogs and functions
  // that tell of a session are not open to all, since asking would then fail a client's
  // transaction.
  std::string start_time;
  // The setting `role`, to which RESET returns.
  std::string role;
  bool is_superuser = false;
  bool has_login_trigger = false;
  // Connections that could still be opened without touching the reserved ones, this one already
  // counted as taken. Negative if a superuser has touched them.
  std::optional<int> free_connections;
  // The same under the limits of the role and the database, if they have any.
  std::optional<int> free_for_role;
  std::optional<int> free_in_database;
  // Of an empty exchange, the best of a few.
  Duration round_trip{};
  std::optional<bool> is_standby;
  std::optional<bool> is_read_only;

  static const std::string_view kQuery;
  // From the row of kQuery, which is empty if that failed, and from ParameterStatus.
  void learn(const protocol::Row& row, const protocol::Parameters& reported);
};

}  // namespace pgfan::pool
