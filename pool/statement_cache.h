#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "pool/conversation.h"

namespace pgfan::pool {

// Equal for statements that any client may use in each other's place.
using StatementKey = std::array<uint64_t, 2>;

// The clients' prepared statements that one backend holds under names of pgfan's choosing.
class StatementCache {
 public:
  // Beyond this, the half that was used least recently is closed.
  static constexpr size_t kCapacity = 1000;

  // Null if absent, or parsed before `since`: a statement goes on meaning the objects that its
  // names stood for then, even when others have come to shadow them. Valid until the cache changes.
  const std::string* find(const StatementKey& key, Time since);
  // A name for a statement that the caller is about to Parse.
  const std::string& add(const StatementKey& key, Time now);
  // Its Parse did not succeed.
  void forget(const StatementKey& key) { entries_.erase(key); }
  // Files a statement under a new key, in place of any older one.
  void rekey(const StatementKey& from, const StatementKey& to);
  void evict(const StatementKey& key);
  void evict_all();
  // Has a statement of this name closed.
  void discard(std::string name) { discarded_.push_back(std::move(name)); }
  // Follows the backend and, if it is drained so that none can be skipped, sends the Closes due.
  void tidy(Conversation& conversation);
  // Empties the cache if the backend has dropped its statements since the last call.
  void follow(const Conversation& conversation);

 private:
  struct Entry {
    std::string name;
    uint64_t used = 0;
    Time parsed_at;
  };

  void evict_older_half();

  absl::flat_hash_map<StatementKey, Entry> entries_;
  std::vector<std::string> discarded_;
  uint64_t uses_ = 0;
  uint64_t deallocations_ = 0;
};

}  // namespace pgfan::pool
