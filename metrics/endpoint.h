#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "metrics/history.h"
#include "metrics/metrics.h"
#include "metrics/snapshot.h"

namespace pgfan::metrics {

// Answers HTTP requests for /metrics, /healthz, /readyz, / and /batches.json: bytes in, bytes out.
// Its caller owns the sockets. cpp-httplib's own server is not used, because it waits in select(),
// which cannot see the high descriptors that a pooler with many clients hands out.
class Endpoint {
 public:
  struct Sources {
    const Metrics& metrics;
    const History& history;
    std::function<Snapshot()> snapshot;
    // Empty when ready for clients, else why not.
    std::function<std::string_view()> obstacle;
  };

  explicit Endpoint(Sources sources);
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  ~Endpoint();

  // `head` is a request up to its blank line. The response says that the connection will close.
  std::string respond(std::string_view head);

 private:
  class Router;
  std::unique_ptr<Router> router_;
};

}  // namespace pgfan::metrics
