#include "protocol/socket.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <system_error>

// The socket interface is made of casts between address types.
// NOLINTBEGIN(*-reinterpret-cast)
namespace pgfan::protocol {
namespace {

void set_option(int socket, int level, int name, int value) {
  if (value > 0) setsockopt(socket, level, name, &value, sizeof value);
}

Address ask_address(int socket, decltype(&getpeername) ask) {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  return ask(socket, address, &size) == 0 ? Address(address, size) : Address();
}

}  // namespace

Address::Address(const sockaddr* address, socklen_t size)
    : size_(std::min<socklen_t>(size, sizeof storage_)) {
  std::memcpy(&storage_, address, size_);
}

std::optional<Address> Address::numeric(const std::string& host, uint16_t port) {
  addrinfo hints{};
  hints.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found) != 0) return {};
  const Address address(found->ai_addr, found->ai_addrlen);
  freeaddrinfo(found);
  return address;
}

std::optional<Address> Address::unix_path(std::string_view path) {
  sockaddr_un address{};
  if (path.size() >= sizeof address.sun_path) return {};
  address.sun_family = AF_UNIX;
  path.copy(&address.sun_path[0], path.size());
  if (path.starts_with('@')) address.sun_path[0] = '\0';
  return Address(reinterpret_cast<sockaddr*>(&address),
                 static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + path.size()));
}

Address Address::peer_of(int socket) {
  return ask_address(socket, getpeername);
}

Address Address::local_of(int socket) {
  return ask_address(socket, getsockname);
}

const sockaddr* Address::get() const {
  return reinterpret_cast<const sockaddr*>(&storage_);
}

std::string_view Address::ip() const {
  const auto* start = reinterpret_cast<const char*>(&storage_);
  if (family() == AF_INET) return {start + offsetof(sockaddr_in, sin_addr), sizeof(in_addr)};
  if (family() == AF_INET6) return {start + offsetof(sockaddr_in6, sin6_addr), sizeof(in6_addr)};
  return {};
}

uint16_t Address::port() const {
  if (ip().empty()) return 0;
  // It has the same place in both families.
  sockaddr_in head{};
  std::memcpy(&head, &storage_, sizeof head);
  return ntohs(head.sin_port);
}

bool Address::is_local() const {
  using namespace std::string_view_literals;
  if (family() == AF_INET) return ip().starts_with('\x7f');
  return is_unix() || ip() == "\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\1"sv ||
         ip().starts_with("\0\0\0\0\0\0\0\0\0\0\xff\xff\x7f"sv);
}

std::string Address::text() const {
  if (ip().empty()) return is_unix() ? "unix" : "unknown";
  std::array<char, INET6_ADDRSTRLEN> name{};
  inet_ntop(family(), ip().data(), name.data(), name.size());
  return host_and_port(name.data(), port());
}

void tune_tcp(int socket, const Keepalive& keepalive) {
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, keepalive.user_timeout_ms);
  if (!keepalive.enabled) return;
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, keepalive.idle_seconds);
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, keepalive.interval_seconds);
  set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, keepalive.count);
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
}

int start_connect(const Address& address, const Keepalive& keepalive) {
  const int made = socket(address.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (made < 0) return -errno;
  if (!address.is_unix()) tune_tcp(made, keepalive);
  if (connect(made, address.get(), address.size()) == 0 || errno == EINPROGRESS) return made;
  const int error = errno;
  close(made);
  return -error;
}

std::string host_and_port(std::string_view host, uint16_t port) {
  return host.find(':') == std::string_view::npos ? fmt::format("{}:{}", host, port)
                                                  : fmt::format("[{}]:{}", host, port);
}

std::string describe_errno(int number) {
  return std::generic_category().message(number);
}

}  // namespace pgfan::protocol
// NOLINTEND(*-reinterpret-cast)
