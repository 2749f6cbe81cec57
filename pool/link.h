#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "pool/upstream.h"
#include "protocol/socket.h"
#include "protocol/stream.h"

namespace pgfan::pool {

// One way to reach a server.
struct Endpoint {
  enum class Tls : uint8_t { off, wanted, required };

  std::shared_ptr<const Upstream> upstream;
  // Points into the upstream.
  const Upstream::Host* host = nullptr;
  protocol::Address address;
  Tls tls = Tls::off;
};

// Connects, negotiates TLS and sends a first message, all that a login and a cancel have in common.
// Destroy it from the loop, never inside one of its callbacks.
class Link final : private protocol::Stream::Listener {
 public:
  class Owner {
   public:
    virtual void on_bytes(std::string_view bytes) = 0;
    // The server hung up after the first message was sent. No call follows.
    virtual void on_closed() = 0;
    // No call follows.
    virtual void on_failure(std::string_view cause) = 0;

   protected:
    ~Owner() = default;
  };

  // Never calls the owner before it returns.
  Link(protocol::Loop& loop, Endpoint endpoint, protocol::Buffer first_message, Owner& owner);

  [[nodiscard]] const Endpoint& endpoint() const { return endpoint_; }
  [[nodiscard]] bool is_tls() const { return stream_ && stream_->is_tls(); }
  // Once bytes have come.
  protocol::Stream& stream() { return *stream_; }
  // Ends the calls to the owner.
  std::unique_ptr<protocol::Stream> release();

 private:
  enum class Phase : uint8_t { asking_for_tls, open, over };

  void on_bytes(std::string_view bytes) override;
  void on_drained() override {}
  void on_end_of_input() override;
  void on_broken(std::string_view cause) override;

  std::string connect(protocol::Loop& loop);
  void read_tls_answer(std::string_view answer);
  void send_first_message();

  Endpoint endpoint_;
  protocol::Buffer first_message_;
  Owner& owner_;
  std::unique_ptr<protocol::Stream> stream_;
  // A deferred report of a failed connect() finds through it whether the link is still there.
  std::shared_ptr<Link*> anchor_;
  Phase phase_ = Phase::asking_for_tls;
};

}  // namespace pgfan::pool
