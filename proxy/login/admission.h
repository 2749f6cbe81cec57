#pragma once

#include <memory>
#include <string>

#include "pool/credentials.h"
#include "protocol/stream.h"

namespace pgfan::login {

// A client that has proved who it is. AuthenticationOk has not been sent: the server may still
// refuse the role or the database.
struct Admission {
  // Has no listener. Its output may hold bytes not yet flushed, so that they share a write.
  std::unique_ptr<protocol::Stream> stream;
  // Always holds user and database. Protocol options (_pq_.*) are gone.
  protocol::Parameters startup;
  // For logging in to the server as this role.
  std::shared_ptr<const pool::Credentials> credentials;
  // What the client sent behind its last login message.
  std::string early_bytes;
  // "address:port", or "unix".
  std::string peer;
  // The length of cancel secret that the agreed protocol version allows.
  size_t cancel_secret_size = 4;
};

}  // namespace pgfan::login
