#include "proxy/relay/settings.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <array>

namespace pgfan::relay {
namespace {

// set_config returns the value as it then reads.
constexpr std::string_view kApply = R"(
select pg_catalog.bool_and(case
 when h is null then pg_catalog.current_setting(n, true) is null
 when pg_catalog.texteq(pg_catalog.current_setting(n, true), v) then true
 else pg_catalog.texteq(pg_catalog.set_config(n, v, $3), v) end)
from (select n, h, pg_catalog.convert_from(pg_catalog.decode(h, 'hex'), pg_catalog.getdatabaseencoding()) v
 from rows from (pg_catalog.unnest($1::pg_catalog.text[]), pg_catalog.unnest($2::pg_catalog.text[])) s(n, h)) s)";

}  // namespace

std::string array_literal(const std::vector<std::string>& elements) {
  return absl::StrCat("{", absl::StrJoin(elements, ","), "}");
}

void Settings::set(std::string_view name, std::string_view text) {
  values_[std::string(name)] = absl::BytesToHexString({text.data(), text.size()});
}

std::string Settings::text(const std::string& name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? "" : absl::HexStringToBytes(found->second.value_or(""));
}

std::string Settings::fingerprint() const {
  std::string fingerprint;
  for (const auto& [name, value] : values_) {
    absl::StrAppend(&fingerprint, name, "=", value.value_or("?"), " ");
  }
  return fingerprint;
}

protocol::Command Settings::command(Scope scope) const {
  std::vector<std::string> names;
  std::vector<std::string> values;
  const auto append = [&](const std::string& name, const std::optional<std::string>& value) {
    names.push_back(name);
    values.push_back(value ? absl::StrCat("\"", *value, "\"") : "NULL");
  };
  // These go last, because they may give up the right to set the others.
  const std::array<std::string, 2> identity = {"session_authorization", "role"};
  for (const auto& [name, value] : values_) {
    if (std::ranges::count(identity, name) == 0) append(name, value);
  }
  for (const std::string& name : identity) {
    if (has(name)) append(name, values_.at(name));
  }
  return {std::string(kApply),
          {array_literal(names), array_literal(values), scope == Scope::transaction ? "t" : "f"}};
}

}  // namespace pgfan::relay
