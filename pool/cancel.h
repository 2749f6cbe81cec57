#pragma once

#include "pool/link.h"
#include "protocol/values.h"

namespace pgfan::pool {

// The address that the backend was reached at, with TLS if it used TLS.
struct CancelTarget {
  Endpoint endpoint;
  protocol::CancelKey key;
};

}  // namespace pgfan::pool
