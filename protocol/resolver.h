#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "protocol/loop.h"
#include "protocol/socket.h"

namespace pgfan::protocol {

// Looks one name up, off the loop's thread. Destroying it drops the answer.
class Resolver {
 public:
  // With no addresses, `failure` says why. Called once, from the loop; it may destroy the Resolver.
  using Done = std::function<void(std::vector<Address> addresses, std::string_view failure)>;

  Resolver(Loop& loop, const std::string& name, uint16_t port, Done done);
  Resolver(const Resolver&) = delete;
  Resolver& operator=(const Resolver&) = delete;
  ~Resolver();

 private:
  struct Request;
  std::shared_ptr<Request> request_;
};

}  // namespace pgfan::protocol
