#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace pgfan::protocol {

// An IPv4, IPv6 or Unix socket address.
class Address {
 public:
  Address() = default;
  Address(const sockaddr* address, socklen_t size);
  // Empty unless `host` is a numeric address.
  static std::optional<Address> numeric(const std::string& host, uint16_t port);
  // Empty if the path is too long. A leading @ names the abstract namespace.
  static std::optional<Address> unix_path(std::string_view path);
  // Of a connected socket. After a reset the family is AF_UNSPEC.
  static Address peer_of(int socket);
  static Address local_of(int socket);

  [[nodiscard]] const sockaddr* get() const;
  [[nodiscard]] socklen_t size() const { return size_; }
  [[nodiscard]] int family() const { return storage_.ss_family; }
  [[nodiscard]] bool is_unix() const { return family() == AF_UNIX; }
  // A Unix socket or loopback: its bytes never leave this machine.
  [[nodiscard]] bool is_local() const;
  // In network order: 4 bytes, 16 bytes, or none for a Unix socket.
  [[nodiscard]] std::string_view ip() const;
  [[nodiscard]] uint16_t port() const;
  // "address:port", or "unix".
  [[nodiscard]] std::string text() const;

 private:
  sockaddr_storage storage_{};
  socklen_t size_ = 0;
};

// Zero leaves a value at the system's default.
struct Keepalive {
  bool enabled = true;
  int idle_seconds = 60;
  int interval_seconds = 10;
  int count = 6;
  int user_timeout_ms = 0;
};

// Sets TCP_NODELAY and the keepalive options.
void tune_tcp(int socket, const Keepalive& keepalive);

// Starts a non-blocking connection. Returns the socket, or a negative errno.
int start_connect(const Address& address, const Keepalive& keepalive);

// "host:port", with an IPv6 address in brackets.
std::string host_and_port(std::string_view host, uint16_t port);

std::string describe_errno(int number);

}  // namespace pgfan::protocol
