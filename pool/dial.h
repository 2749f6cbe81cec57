#pragma once

#include <functional>
#include <memory>
#include <string>
#include <variant>

#include "pool/credentials.h"
#include "pool/server_facts.h"
#include "pool/upstream.h"
#include "protocol/error.h"
#include "protocol/stream.h"

namespace pgfan::pool {

struct CancelTarget;

struct Opened {
  // Idle after ReadyForQuery, with no listener and no prepared statement.
  std::unique_ptr<protocol::Stream> stream;
  protocol::Parameters reported;
  uint32_t pid = 0;
  std::shared_ptr<const CancelTarget> cancel_target;
  ServerFacts server;
};

// Opens one backend connection: resolves, tries each host, negotiates TLS and logs in, within the
// upstream's connect_timeout for each address. Destroying it abandons the attempt.
class Dial {
 public:
  // The error is FATAL and fit to send to a client: the server's own, or one naming the cause.
  using Result = std::variant<Opened, protocol::Error>;

  // `startup` holds user, database and the client's other start-up parameters. `done` is called
  // once, from the loop, and may destroy the Dial.
  Dial(protocol::Loop& loop, std::shared_ptr<const Upstream> upstream, protocol::Parameters startup,
       std::shared_ptr<const Credentials> credentials, std::function<void(Result)> done);
  Dial(const Dial&) = delete;
  Dial& operator=(const Dial&) = delete;
  ~Dial();

 private:
  class Search;
  std::shared_ptr<Search> search_;
};

}  // namespace pgfan::pool
