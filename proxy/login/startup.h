#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "protocol/buffer.h"
#include "protocol/error.h"
#include "protocol/values.h"

namespace pgfan::login {

// A client's StartupMessage.
struct Startup {
  // Always holds user and database, cut to the length at which the server cuts them.
  protocol::Parameters parameters;
  uint32_t version = 0;
  // The _pq_ options asked for. pgfan knows none.
  std::vector<std::string> protocol_options;

  // `body` follows the version, whose major number is 3.
  static std::variant<Startup, protocol::Error> decode(uint32_t version, std::string_view body);

  [[nodiscard]] const std::string& role() const { return parameters.at("user"); }
  [[nodiscard]] const std::string& database() const { return parameters.at("database"); }
  [[nodiscard]] size_t cancel_secret_size() const;
  // Appends NegotiateProtocolVersion if the client asked for more than it gets.
  void negotiate(protocol::Buffer& out) const;
};

}  // namespace pgfan::login
