#pragma once

#include <functional>
#include <memory>

#include "pool/link.h"
#include "protocol/values.h"

namespace pgfan::pool {

// The address that the backend was reached at, with TLS if it used TLS.
struct CancelTarget {
  Endpoint endpoint;
  protocol::CancelKey key;
};

// Sends a CancelRequest. `done` is called once, from the loop: with true when the server has closed
// the connection and so has signalled the backend, with false on failure or after a deadline.
void send_cancel(protocol::Loop& loop, std::shared_ptr<const CancelTarget> target,
                 std::function<void(bool delivered)> done);

}  // namespace pgfan::pool
