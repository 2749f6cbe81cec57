#include "proxy/sql/evidence.h"

#include <algorithm>

namespace pgfan::sql {

std::optional<std::span<const Entry>> Evidence::named(Source source, const std::string& name) {
  const Group* const group = catalog_.find(source, name);
  if (group == nullptr) {
    complete_ = false;
    return std::nullopt;
  }
  if (is_stamped(source) && stamped_[source].insert(name).second) digest_ ^= group->digest;
  return group->entries;
}

std::optional<const Entry*> Evidence::find(Source source, Oid oid) {
  const std::optional<const Entry*> entry = peek(source, oid);
  if (entry && *entry != nullptr && !is_builtin(oid)) named(source, (*entry)->name);
  return entry;
}

std::optional<const Entry*> Evidence::peek(Source source, Oid oid) {
  const std::optional<const Entry*> entry = catalog_.find(source, oid);
  if (!entry) complete_ = false;
  return entry;
}

std::span<const Entry> Evidence::owned(Source source, Oid owner) {
  return named(source, std::to_string(owner)).value_or(std::span<const Entry>());
}

Stamp Evidence::stamp() const {
  if (std::ranges::all_of(stamped_.all, &std::set<std::string>::empty)) return {};
  return make_stamp(stamped_, digest_);
}

}  // namespace pgfan::sql
