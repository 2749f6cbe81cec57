#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "metrics/snapshot.h"
#include "protocol/buffer.h"
#include "proxy/config/config.h"

// The tables of the SHOW commands. Where PgBouncer has the same column, it has PgBouncer's name.
namespace pgfan::admin {

struct Report {
  enum class Type : uint8_t { text, integer };
  struct Column {
    std::string_view name;
    Type type = Type::text;
  };

  // Writes the RowDescription and the DataRows.
  void encode(protocol::Buffer& out) const;

  std::vector<Column> columns;
  std::vector<std::vector<std::string>> rows = {};
};

Report pools(const metrics::Snapshot& snapshot);
Report clients(const metrics::Snapshot& snapshot);
Report servers(const metrics::Snapshot& snapshot);
Report stats(const metrics::Snapshot& snapshot);
Report settings(const config::Config& config);

}  // namespace pgfan::admin
