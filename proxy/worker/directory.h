#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "proxy/fanout/predictor.h"
#include "proxy/relay/context.h"

namespace pgfan::worker {

class Worker;

// What the clients of all workers look up by name. Any thread. Entries are made only for logins
// that the server has accepted, which bounds them.
class Directory {
 public:
  struct Address {
    Worker* worker = nullptr;
    uint64_t client = 0;
  };

  // They last as long as the directory.
  relay::Database& database(const std::string& name);
  std::vector<relay::Database*> databases();
  std::shared_ptr<fanout::Predictor> predictor(const std::string& database,
                                               const std::string& role);

  // A key with a random secret. With a zero `pid`, that is random too.
  protocol::CancelKey enrol(uint32_t pid, size_t secret_size, Address address);
  void strike(const protocol::CancelKey& key);
  std::optional<Address> find(const protocol::CancelKey& key);

 private:
  std::mutex mutex_;
  std::map<std::string, relay::Database> databases_;
  std::map<std::pair<std::string, std::string>, std::shared_ptr<fanout::Predictor>> predictors_;
  std::unordered_map<std::string, Address> clients_;
};

}  // namespace pgfan::worker
