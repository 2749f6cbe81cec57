#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>

#include "protocol/loop.h"
#include "proxy/login/policy.h"
#include "proxy/server/descriptor.h"
#include "proxy/service.h"

namespace pgfan::server {

// Turns clients away while descriptors are scarce. It takes each through the login first, because
// drivers hide an error that comes in place of the answer to their request for TLS. It lives on
// the loop's thread.
class Overflow {
 public:
  // Cancel requests still reach `service`.
  Overflow(protocol::Loop& loop, Service& service);
  Overflow(const Overflow&) = delete;
  Overflow& operator=(const Overflow&) = delete;
  ~Overflow();

  // Holds the socket for two seconds at most.
  void refuse(Descriptor socket, std::shared_ptr<const login::Policy> policy);

 private:
  struct Refusal;

  protocol::Loop& loop_;
  Service& service_;
  uint64_t refused_ = 0;
  std::optional<Time> warned_at_;
  std::map<uint64_t, std::unique_ptr<Refusal>> refusals_;
};

}  // namespace pgfan::server
