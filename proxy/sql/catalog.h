#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "proxy/sql/rows.h"
#include "proxy/sql/sources.h"
#include "proxy/sql/uses.h"

namespace pgfan::sql {

// The rows under one key.
struct Group {
  std::vector<Entry> entries;
  uint64_t digest = 0;
};

// The part of the catalog read so far. Asking for more makes a note of it for the next query.
// Pointers to rows hold until the next load(), and what read() gives for as long as the catalog.
// Used by one thread at a time, which needs kParserStackSize.
class Catalog {
 public:
  using Reader = void (*)(std::string_view, Uses&);

  // Null until it has been fetched.
  const Group* find(Source source, const std::string& key);
  // Nothing until it has been fetched; then null if it is gone or temporary.
  std::optional<const Entry*> find(Source source, Oid oid);
  // What code in SQL or PL/pgSQL, or a node tree, uses. Each text is read once.
  const Uses& read(const std::string& code, Reader reader);

  protocol::Command next_query();
  // False if the rows are not all that was asked for.
  [[nodiscard]] bool load(const protocol::Rows& rows);

 private:
  BySource<std::map<std::string, Group>> groups_;
  BySource<std::map<Oid, const Entry*>> by_oid_;
  std::map<Reader, std::map<std::string, Uses>> code_;
  Keys wanted_keys_;
  Keys wanted_oids_;
};

}  // namespace pgfan::sql
