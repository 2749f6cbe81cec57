#include "proxy/worker/directory.h"

#include <cstring>

#include "protocol/crypto.h"

namespace pgfan::worker {
namespace {

std::string text_of(const protocol::CancelKey& key) {
  return std::string(reinterpret_cast<const char*>(&key.pid), sizeof key.pid) + key.secret;
}

uint32_t random_pid() {
  constexpr uint32_t kPositive = 0x7FFFFFFF;
  return (protocol::Reader(protocol::random_bytes(4)).u32() & kPositive) | 1U;
}

}  // namespace

relay::Database& Directory::database(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  return databases_.try_emplace(name, name).first->second;
}

std::vector<relay::Database*> Directory::databases() {
  const std::scoped_lock lock(mutex_);
  std::vector<relay::Database*> all;
  all.reserve(databases_.size());
  for (auto& [name, database] : databases_) all.push_back(&database);
  return all;
}

std::shared_ptr<fanout::Predictor> Directory::predictor(const std::string& database,
                                                        const std::string& role) {
  const std::scoped_lock lock(mutex_);
  auto& predictor = predictors_[{database, role}];
  if (!predictor) predictor = std::make_shared<fanout::Predictor>();
  return predictor;
}

protocol::CancelKey Directory::enrol(uint32_t pid, size_t secret_size, Address address) {
  while (true) {
    protocol::CancelKey key{pid != 0 ? pid : random_pid(), protocol::random_bytes(secret_size)};
    const std::scoped_lock lock(mutex_);
    if (clients_.emplace(text_of(key), address).second) return key;
  }
}

void Directory::strike(const protocol::CancelKey& key) {
  const std::scoped_lock lock(mutex_);
  clients_.erase(text_of(key));
}

std::optional<Directory::Address> Directory::find(const protocol::CancelKey& key) {
  const std::scoped_lock lock(mutex_);
  const auto found = clients_.find(text_of(key));
  if (found == clients_.end()) return std::nullopt;
  return found->second;
}

}  // namespace pgfan::worker
