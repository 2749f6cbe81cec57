#pragma once

#include <array>
#include <atomic>
#include <bitset>
#include <functional>
#include <string>
#include <vector>

#include "proxy/sql/verdict.h"

namespace pgfan::relay {

// Tables that may have been written. Names share buckets, which only ever drops a guess too many.
class WriteSet {
 public:
  static constexpr size_t kBuckets = 512;
  static constexpr size_t kEverything = 0;

  static size_t bucket(const std::string& table) {
    return 1 + (std::hash<std::string>()(table) % (kBuckets - 1));
  }

  // With no verdict, every table.
  void add(const sql::Verdict* verdict) {
    if (verdict == nullptr || verdict->effects.opaque || verdict->effects.ddl) {
      buckets_.set(kEverything);
    } else {
      for (const std::string& table : verdict->tables_written) buckets_.set(bucket(table));
    }
  }
  [[nodiscard]] const std::bitset<kBuckets>& buckets() const { return buckets_; }

 private:
  std::bitset<kBuckets> buckets_;
};

// Counts the writes that have passed through pgfan to one database. Any thread.
class WriteLog {
 public:
  // Call after the commit, and before its reply goes to the client.
  void publish(const WriteSet& written) {
    if (written.buckets().none()) return;
    for (size_t bucket = 0; bucket < WriteSet::kBuckets; ++bucket) {
      if (written.buckets()[bucket]) ++counts_.at(bucket);
    }
  }
  // Changes whenever a write to one of these tables is published.
  [[nodiscard]] uint64_t mark(const std::vector<std::string>& tables) const {
    uint64_t sum = counts_[WriteSet::kEverything];
    for (const std::string& table : tables) sum += counts_.at(WriteSet::bucket(table));
    return sum;
  }

 private:
  std::array<std::atomic<uint64_t>, WriteSet::kBuckets> counts_{};
};

}  // namespace pgfan::relay
