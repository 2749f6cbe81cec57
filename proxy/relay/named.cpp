#include "proxy/relay/named.h"

namespace pgfan::relay {
namespace {

// The server compares no more of a name than this.
absl::string_view as_key(std::string_view name) {
  constexpr size_t kLongestName = 63;
  return {name.data(), std::min(name.size(), kLongestName)};
}

size_t weight(const StatementPtr& statement) {
  return statement ? statement->text.size() + sizeof(Statement) : 0;
}

}  // namespace

[[gnu::flatten]] const StatementPtr& NamedStatements::find(std::string_view name) const {
  static const StatementPtr kNone;
  if (last_found_ != nullptr && last_found_->first == name) return last_found_->second;
  const auto found = map_.find(as_key(name));
  if (found == map_.end()) return kNone;
  last_found_ = &*found;
  return found->second;
}

bool NamedStatements::contains(std::string_view name) const {
  return map_.contains(as_key(name));
}

void NamedStatements::put(std::string_view name, const StatementPtr& statement) {
  remove(name);
  bytes_ += weight(statement);
  map_.emplace(as_key(name), statement);
}

void NamedStatements::remove(std::string_view name) {
  last_found_ = nullptr;
  if (const auto entry = map_.extract(as_key(name))) bytes_ -= weight(entry.mapped());
}

void NamedStatements::clear() {
  last_found_ = nullptr;
  map_ = {};
  bytes_ = 0;
}

void NamedStatements::keep_only_renamed() {
  const Map before = std::move(map_);
  clear();
  for (const auto& [name, statement] : before) {
    if (statement && statement->key) put(name, statement);
  }
}

pool::Then NamedStatements::close(std::string_view name) {
  const StatementPtr statement = find(name);
  if (statement) closing_.emplace(statement->serial, name);
  remove(name);
  return [this, name = std::string(name), statement](const pool::Answer& answer) {
    if (statement) closing_.erase(statement->serial);
    if (!answer.ok()) put(name, statement);
  };
}

void NamedStatements::translate(uint32_t serial, protocol::Error& error) const {
  std::string message(error.message());
  const size_t begin = message.find(pool::kOwnPrefix);
  if (begin == std::string::npos) return;
  const size_t end = message.find_first_not_of("0123456789abcdef", begin + pool::kOwnPrefix.size());
  std::string own_name;
  for (const auto& [name, statement] : map_) {
    if (statement && statement->serial == serial) own_name = name;
  }
  if (closing_.contains(serial)) own_name = closing_.at(serial);
  if (!own_name.empty()) error.set('M', message.replace(begin, end - begin, own_name));
}

}  // namespace pgfan::relay
