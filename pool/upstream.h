#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pool/conninfo.h"
#include "pool/credentials.h"
#include "protocol/socket.h"
#include "protocol/values.h"

namespace pgfan::protocol {
class TlsContext;
}

namespace pgfan::pool {

// A libpq connection string, checked and with libpq's defaults filled in. Immutable.
class Upstream {
 public:
  struct Host {
    // A DNS name, an address or a socket directory. Certificates are checked against it.
    std::string name;
    // From hostaddr: used in place of resolving the name.
    std::string address;
    uint16_t port = 0;

    [[nodiscard]] bool is_unix() const;
    [[nodiscard]] std::string socket_path() const;
    [[nodiscard]] std::string description() const;
  };
  enum class SslMode : uint8_t { disable, allow, prefer, require, verify_ca, verify_full };
  enum class ChannelBinding : uint8_t { disable, prefer, require };
  enum class Target : uint8_t { any, read_write, read_only, primary, standby, prefer_standby };

  // How a Dial gets there.
  struct Route {
    std::vector<Host> hosts;
    Target target = Target::any;
    // For each address tried. Zero waits for ever.
    Duration connect_timeout{};
    protocol::Keepalive keepalive;
    SslMode ssl_mode = SslMode::prefer;
    ChannelBinding channel_binding = ChannelBinding::prefer;
    // Null if TLS is never used.
    std::shared_ptr<const protocol::TlsContext> tls;
    // The OS user that a server behind a Unix socket must run as.
    std::optional<uid_t> required_peer;
  };

  // Takes the URL or the keyword form, and reads the PG* environment variables, the password file
  // and the TLS files as libpq would. Throws std::runtime_error, whose text never holds the
  // password. Makes no connection.
  static Upstream parse(std::string_view text, const Amendments& amendments = {});

  [[nodiscard]] const std::string& user() const { return user_; }
  [[nodiscard]] const std::string& database() const { return database_; }
  // Empty if there is none.
  [[nodiscard]] const std::string& password() const { return password_; }
  // For user(). Never null.
  [[nodiscard]] const std::shared_ptr<const Credentials>& credentials() const {
    return credentials_;
  }
  // Fit for logs: "app@db.internal:5432/app".
  [[nodiscard]] std::string description() const;
  // For libpq. It may hold the password.
  [[nodiscard]] const std::string& connection_string() const { return text_; }
  [[nodiscard]] const Route& route() const { return route_; }

  // Lays a client's start-up parameters over the upstream's. Dial calls it.
  [[nodiscard]] protocol::Parameters startup_for(protocol::Parameters client) const;

  // Equal if a connection made with one is as good as one made with the other: the same options,
  // however spelled, and the same contents of the TLS files.
  bool operator==(const Upstream& other) const { return identity_ == other.identity_; }

 private:
  Upstream() = default;

  std::string text_;
  std::string user_;
  std::string database_;
  std::string password_;
  std::shared_ptr<const Credentials> credentials_;
  Route route_;
  protocol::Parameters startup_;
  protocol::Parameters identity_;
};

}  // namespace pgfan::pool
