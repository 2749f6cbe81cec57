#pragma once

#include <array>
#include <cstdint>
#include <set>
#include <string>

#include "protocol/values.h"
#include "proxy/sql/verdict.h"

// All SQL that reads the catalog. The queries that fetch rows and the one that checks a stamp come
// from one table, so they cannot disagree about which rows a key stands for.
namespace pgfan::sql {

enum class Source : uint8_t {
  // Keyed by name. These can also be asked for by oid, which brings all of that name.
  relations,
  functions,
  operators,
  types,
  // Keyed by the oid of the owner.
  casts,
  rules,
  policies,
  children,
  domain_checks,
  columns,
  triggers,
  // These are not stamped: they change only together with a row that is.
  table_checks,
  parents,
  aggregate_parts,
  range_parts,
};
inline constexpr size_t kSources = static_cast<size_t>(Source::range_parts) + 1;
// All casts that users made have this one owner.
inline constexpr uint32_t kAllCasts = 0;

constexpr bool is_stamped(Source source) {
  return source < Source::table_checks;
}

template <typename T>
struct BySource {
  std::array<T, kSources> all{};
  T& operator[](Source source) { return all.at(static_cast<size_t>(source)); }
  const T& operator[](Source source) const { return all.at(static_cast<size_t>(source)); }
};
using Keys = BySource<std::set<std::string>>;

// Of the rows that fetch_query() gives. See Entry for what they hold.
enum class Column : uint8_t {
  source,
  key,
  digest,
  oid,
  name,
  traits,
  numbers,
  types,
  functions,
  tree,
  language,
  code,
  words,
  count,
};

// A fetch that gives this many rows has been cut short.
inline constexpr size_t kMaxFetchedRows = 200'000;

protocol::Command fetch_query(const Keys& keys, const Keys& oids);

// `digest` is the exclusive or of the digests of all rows under these keys.
Stamp make_stamp(const Keys& keys, uint64_t digest);

}  // namespace pgfan::sql
