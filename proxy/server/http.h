#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <thread>
#include <vector>

#include "metrics/endpoint.h"
#include "protocol/loop.h"
#include "proxy/server/listener.h"

namespace pgfan::server {

// Carries the metrics endpoint's requests, on a thread of its own. It holds at most 64 connections,
// each for one request of at most 32 KiB and for ten seconds.
class Http {
 public:
  // Binds, and throws std::runtime_error if it cannot.
  Http(const std::vector<config::Endpoint>& endpoints, metrics::Endpoint::Sources sources);
  Http(const Http&) = delete;
  Http& operator=(const Http&) = delete;
  ~Http();

  [[nodiscard]] const std::string& addresses() const { return listener_.addresses(); }

 private:
  class Connection;

  void adopt(Descriptor socket);

  metrics::Endpoint endpoint_;
  protocol::Loop loop_;
  Listener listener_;
  uint64_t accepted_ = 0;
  // The oldest first.
  std::map<uint64_t, std::unique_ptr<Connection>> connections_;
  std::jthread thread_;
};

}  // namespace pgfan::server
