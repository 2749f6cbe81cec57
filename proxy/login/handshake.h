#pragma once

#include <functional>
#include <memory>
#include <string>
#include <variant>

#include "protocol/error.h"
#include "protocol/loop.h"
#include "protocol/values.h"
#include "proxy/login/admission.h"
#include "proxy/login/policy.h"

namespace pgfan::login {

// The client has been told, and its socket is closed.
struct Refused {
  // For the log. Empty for a port probe, or a client that left to ask for a password;
  // neither is a failed login.
  std::string cause;
  // "address:port", or "unix".
  std::string peer = {};
};

// After a CancelKey the socket stays open until the Handshake is destroyed. A client takes the
// close to mean that its cancel has landed, so destroy it once the cancel has been dealt with.
using Outcome = std::variant<Admission, protocol::CancelKey, Refused>;

// Runs auth.query for `role`, who asks for `database`. Call `reply` at most once, on the loop's
// thread: at once, later, or after the Handshake is gone.
using LookupReply = std::function<void(std::variant<protocol::Rows, protocol::Error>)>;
using Lookup = std::function<void(std::string role, std::string database, LookupReply reply)>;

// Called on the loop's thread.
using PolicyInForce = std::function<std::shared_ptr<const Policy>()>;

// Takes a new client from its first byte to proof of who it is, within auth.login_timeout.
//
// If an Admission's `credentials->is_passwordless()`, the client has proved only that it is as
// well placed as pgfan to log in with no password. Whether the server lets that pass is still
// open, so admit it, also to the admin database, only after a Dial with those credentials.
class Handshake {
 public:
  // Takes an accepted, non-blocking socket and sets its TCP options. `done` is called once, from
  // the loop and outside any callback of the stream, and may destroy the Handshake.
  Handshake(protocol::Loop& loop, int socket, PolicyInForce policy, Lookup lookup,
            std::function<void(Outcome)> done);
  Handshake(const Handshake&) = delete;
  Handshake& operator=(const Handshake&) = delete;
  ~Handshake();

 private:
  class Exchange;
  std::shared_ptr<Exchange> exchange_;
};

}  // namespace pgfan::login
