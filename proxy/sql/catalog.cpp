#include "proxy/sql/catalog.h"

#include <charconv>

#include "proxy/sql/lexer.h"

namespace pgfan::sql {
namespace {

std::string_view field(const protocol::Row& row, Column column) {
  const std::optional<std::string>& value = row.at(static_cast<size_t>(column));
  return value ? *value : std::string_view();
}

template <typename T>
T number(std::string_view digits) {
  T result = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), result);
  return result;
}

// The numbers in a list, whatever parts them.
std::vector<Oid> numbers(std::string_view text) {
  std::vector<Oid> result;
  const char* const end = text.data() + text.size();
  for (const char* at = text.data(); (at = std::find_if(at, end, is_digit)) != end;) {
    at = std::from_chars(at, end, result.emplace_back()).ptr;
  }
  return result;
}

Entry read_entry(Source source, const protocol::Row& row) {
  Entry entry;
  entry.oid = number<Oid>(field(row, Column::oid));
  entry.name = field(row, Column::name);
  entry.traits = field(row, Column::traits);
  entry.numbers = numbers(field(row, Column::numbers));
  entry.types = numbers(field(row, Column::types));
  entry.language = field(row, Column::language);
  entry.code = field(row, Column::code);
  for (std::string_view rest = field(row, Column::words); !rest.empty();) {
    const std::string& line = entry.words.emplace_back(rest.substr(0, rest.find('\n')));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
  }
  // An operator, cast, aggregate or range can rest on any built-in function; types and triggers
  // only on harmless ones.
  const bool builtins_count = source != Source::types && source != Source::triggers;
  for (const Oid function : numbers(field(row, Column::functions))) {
    if (function != 0 && (builtins_count || !is_builtin(function))) {
      entry.uses.calls.push_back({{.oid = function}});
    }
  }
  read_node_tree(field(row, Column::tree), entry.uses);
  return entry;
}

}  // namespace

const Group* Catalog::find(Source source, const std::string& key) {
  const auto found = groups_[source].find(key);
  if (found != groups_[source].end()) return &found->second;
  wanted_keys_[source].insert(key);
  return nullptr;
}

std::optional<const Entry*> Catalog::find(Source source, Oid oid) {
  const auto found = by_oid_[source].find(oid);
  if (found != by_oid_[source].end()) return found->second;
  wanted_oids_[source].insert(std::to_string(oid));
  return std::nullopt;
}

const Uses& Catalog::read(const std::string& code, Reader reader) {
  const auto [place, is_new] = code_[reader].try_emplace(code);
  if (is_new) reader(code, place->second);
  return place->second;
}

protocol::Command Catalog::next_query() {
  return fetch_query(wanted_keys_, wanted_oids_);
}

bool Catalog::load(const protocol::Rows& rows) {
  if (rows.size() >= kMaxFetchedRows) return false;
  BySource<std::map<std::string, Group>> fetched;
  for (const protocol::Row& row : rows) {
    if (row.size() != static_cast<size_t>(Column::count)) return false;
    const auto source = number<size_t>(field(row, Column::source));
    if (source >= kSources) return false;
    Group& group = fetched.all.at(source)[std::string(field(row, Column::key))];
    group.entries.push_back(read_entry(static_cast<Source>(source), row));
    group.digest ^= static_cast<uint64_t>(number<int64_t>(field(row, Column::digest)));
  }
  for (size_t index = 0; index < kSources; ++index) {
    const auto source = static_cast<Source>(index);
    // A group fetched again replaces the old one whole, so that rows and digest stay of one moment.
    for (auto& [key, group] : fetched[source]) {
      Group& kept = groups_[source][key];
      for (const Entry& entry : kept.entries) by_oid_[source].erase(entry.oid);
      kept = std::move(group);
      for (const Entry& entry : kept.entries) by_oid_[source][entry.oid] = &entry;
    }
    for (const std::string& key : wanted_keys_[source]) groups_[source].try_emplace(key);
    for (const std::string& oid : wanted_oids_[source]) {
      by_oid_[source].try_emplace(number<Oid>(oid), nullptr);
    }
  }
  wanted_keys_ = {};
  wanted_oids_ = {};
  return true;
}

}  // namespace pgfan::sql
