#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>
#include <string>

#include "protocol/error.h"
#include "proxy/relay/statement.h"

namespace pgfan::relay {

// A client's named statements, by the names that it gave them.
class NamedStatements {
 public:
  // Of statement text. Further statements keep their own names on home, which pins the client.
  static constexpr size_t kMostBytes = size_t{64} << 20U;
  // A null entry is a name known to be taken.
  using Map = absl::flat_hash_map<std::string, StatementPtr>;

  // Null if there is none, or pgfan cannot know its text. Valid until the next change.
  [[nodiscard]] const StatementPtr& find(std::string_view name) const;
  [[nodiscard]] bool contains(std::string_view name) const;
  // Whether the name stands for a statement that backends know by a name of pgfan's.
  [[nodiscard]] bool is_renamed(std::string_view name) const {
    return find(name) && find(name)->key;
  }
  [[nodiscard]] const Map& all() const { return map_; }
  [[nodiscard]] bool full() const { return bytes_ > kMostBytes; }

  void put(std::string_view name, const StatementPtr& statement);
  void remove(std::string_view name);
  void clear();
  void keep_only_renamed();

  // Removes the statement until home has answered its Close, and for good if that succeeds.
  pool::Then close(std::string_view name);
  // Puts the client's name for a statement in the place of pgfan's.
  void translate(uint32_t serial, protocol::Error& error) const;

 private:
  Map map_;
  // A request looks its statement up several times. Null after any change.
  mutable const Map::value_type* last_found_ = nullptr;
  // Names by serial of those whose Close is unanswered, because an earlier Bind may still fail.
  std::map<uint32_t, std::string> closing_;
  size_t bytes_ = 0;
};

}  // namespace pgfan::relay
