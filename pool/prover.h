#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "pool/credentials.h"
#include "pool/upstream.h"
#include "protocol/buffer.h"
#include "protocol/error.h"
#include "protocol/scram.h"

namespace pgfan::pool {

// Answers a server's Authentication messages for one login. It touches no socket.
class Prover {
 public:
  struct Channel {
    // TLS, a Unix socket or loopback.
    bool is_private = false;
    // The hash of the server's certificate, or empty.
    std::string end_point = {};
    Upstream::ChannelBinding binding = Upstream::ChannelBinding::prefer;
  };

  Prover(std::string role, std::shared_ptr<const Credentials> credentials, Channel channel);

  // Appends the answer, if one is due. An error ends the login.
  [[nodiscard]] std::optional<protocol::Error> answer(std::string_view body, protocol::Buffer& out);
  [[nodiscard]] bool is_accepted() const { return phase_ == Phase::accepted; }

 private:
  using Fault = std::optional<protocol::Error>;
  enum class Phase : uint8_t { unasked, scram_begun, scram_proved, answered, accepted };

  Fault send_cleartext(protocol::Buffer& out);
  Fault send_md5(std::string_view salt, protocol::Buffer& out);
  Fault begin_scram(std::string_view mechanisms, protocol::Buffer& out);
  Fault prove_scram(std::string_view server_first, protocol::Buffer& out);
  [[nodiscard]] protocol::Error unfit_secret(std::string_view method) const;

  std::string role_;
  std::shared_ptr<const Credentials> credentials_;
  Channel channel_;
  std::optional<protocol::scram::Client> scram_;
  Phase phase_ = Phase::unasked;
};

}  // namespace pgfan::pool
