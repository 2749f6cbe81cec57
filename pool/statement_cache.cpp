#include "pool/statement_cache.h"

#include <fmt/core.h>

#include <algorithm>

namespace pgfan::pool {

const std::string* StatementCache::find(const StatementKey& key, Time since) {
  const auto found = entries_.find(key);
  if (found == entries_.end() || found->second.parsed_at < since) return nullptr;
  found->second.used = ++uses_;
  return &found->second.name;
}

const std::string& StatementCache::add(const StatementKey& key, Time now) {
  if (entries_.size() >= kCapacity) evict_older_half();
  evict(key);
  ++uses_;
  return (entries_[key] = {fmt::format("{}{:x}", kOwnPrefix, uses_), uses_, now}).name;
}

void StatementCache::rekey(const StatementKey& from, const StatementKey& to) {
  auto entry = entries_.extract(from);
  if (entry.empty()) return;
  evict(to);
  entries_[to] = std::move(entry.mapped());
}

void StatementCache::evict(const StatementKey& key) {
  auto entry = entries_.extract(key);
  if (!entry.empty()) discard(std::move(entry.mapped().name));
}

void StatementCache::evict_all() {
  for (auto& [key, entry] : entries_) discard(std::move(entry.name));
  entries_.clear();
}

void StatementCache::evict_older_half() {
  std::vector<std::pair<uint64_t, StatementKey>> by_use;
  by_use.reserve(entries_.size());
  for (const auto& [key, entry] : entries_) by_use.emplace_back(entry.used, key);
  std::ranges::sort(by_use);
  by_use.resize(by_use.size() / 2);
  for (const auto& [used, key] : by_use) evict(key);
}

void StatementCache::tidy(Conversation& conversation) {
  follow(conversation);
  if (!conversation.drained()) return;
  for (const std::string& name : discarded_) {
    conversation.close({protocol::Target::kStatement, name}, Route::quiet);
  }
  discarded_.clear();
}

void StatementCache::follow(const Conversation& conversation) {
  if (std::exchange(deallocations_, conversation.deallocations()) == conversation.deallocations()) {
    return;
  }
  entries_.clear();
  discarded_.clear();
}

}  // namespace pgfan::pool
