#include "proxy/server/listener.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <climits>
#include <filesystem>
#include <memory>
#include <set>
#include <stdexcept>

namespace pgfan::server {
namespace {

using protocol::Address;

// Kept from new clients for backends, scrapes and reloads.
constexpr rlim_t kHeadroom = 32;
constexpr int kAcceptsPerTurn = 64;
constexpr Duration kRetryDelay = std::chrono::milliseconds(20);

[[noreturn]] void fail(std::string_view address, std::string_view cause) {
  throw std::runtime_error(fmt::format("cannot listen on {}: {}", address, cause));
}

Descriptor open_socket(int family) {
  return Descriptor(socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

// Returns an errno, or zero.
int bind_and_listen(const Descriptor& socket, const Address& address) {
  if (!socket.is_open()) return errno;
  const int on = 1;
  setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  if (address.family() == AF_INET6) {
    setsockopt(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, &on, sizeof on);
  }
  // The kernel cuts the backlog to net.core.somaxconn.
  const bool listening =
      bind(socket.get(), address.get(), address.size()) == 0 && listen(socket.get(), INT_MAX) == 0;
  return listening ? 0 : errno;
}

// A socket file that a killed process left behind refuses connections.
bool is_stale(const std::string& path, const Address& address) {
  std::error_code ignored;
  if (!std::filesystem::is_socket(std::filesystem::symlink_status(path, ignored))) return false;
  const Descriptor probe = open_socket(AF_UNIX);
  return connect(probe.get(), address.get(), address.size()) != 0 && errno == ECONNREFUSED;
}

// The kernel hands out the lowest free number, so a high one means that all below it are taken.
Listener::Supply supply_behind(const Descriptor& newest) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const bool scarce = static_cast<rlim_t>(newest.get()) + kHeadroom >= limit.rlim_cur;
  return scarce ? Listener::Supply::scarce : Listener::Supply::ample;
}

}  // namespace

Listener::Listener(protocol::Loop& loop, const std::vector<config::Endpoint>& endpoints,
                   Handler handler)
    : loop_(loop),
      handler_(std::move(handler)),
      spare_(open_socket(AF_UNIX)),
      retry_(loop, [this] { set_accepting(true); }) {
  for (const config::Endpoint& endpoint : endpoints) {
    if (endpoint.port) {
      listen_on_tcp(endpoint);
    } else {
      listen_on_unix(endpoint.host);
    }
  }
}

void Listener::listen_on_tcp(const config::Endpoint& endpoint) {
  addrinfo hints{};
  hints.ai_flags = AI_PASSIVE | AI_NUMERICSERV;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  const int failure =
      getaddrinfo(endpoint.host == "*" ? nullptr : endpoint.host.c_str(),
                  std::to_string(endpoint.port.value_or(0)).c_str(), &hints, &first);
  if (failure != 0) fail(endpoint.text(), gai_strerror(failure));
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> found(first, freeaddrinfo);

  const size_t sockets_before = sockets_.size();
  std::set<std::string> tried;
  int error = 0;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    const Address address(entry->ai_addr, entry->ai_addrlen);
    if (!tried.insert(address.text()).second) continue;
    Descriptor socket = open_socket(address.family());
    error = bind_and_listen(socket, address);
    // "localhost" and "*" name IPv6 addresses also on a machine that has none.
    if (error == EAFNOSUPPORT || error == EADDRNOTAVAIL) continue;
    if (error != 0) fail(endpoint.text(), protocol::describe_errno(error));
    const std::string bound = Address::local_of(socket.get()).text();
    add(std::move(socket), bound);
  }
  if (sockets_.size() == sockets_before) fail(endpoint.text(), protocol::describe_errno(error));
}

void Listener::listen_on_unix(const std::string& path) {
  const std::optional<Address> address = Address::unix_path(path);
  if (!address) fail(path, "the path is too long");
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) {
    fail(path, "it is a folder; name the socket in it, which libpq expects to be .s.PGSQL.<port>");
  }
  if (is_stale(path, *address)) unlink(path.c_str());
  Descriptor socket = open_socket(AF_UNIX);
  if (const int error = bind_and_listen(socket, *address); error != 0) {
    fail(path, protocol::describe_errno(error));
  }
  files_.emplace_back(path);
  // As with PostgreSQL's own socket, the folder's permissions decide who may connect.
  chmod(path.c_str(), ACCESSPERMS);
  add(std::move(socket), path);
}

void Listener::add(Descriptor socket, const std::string& address) {
  addresses_ += (addresses_.empty() ? "" : ", ") + address;
  const int number = socket.get();
  sockets_.emplace_back(loop_, std::move(socket), [this, number] { accept_from(number); });
}

void Listener::accept_from(int listening) {
  const auto accept = [listening] {
    return Descriptor(accept4(listening, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  };
  if (!spare_.is_open()) spare_ = open_socket(AF_UNIX);
  for (int turn = 0; turn < kAcceptsPerTurn; ++turn) {
    Descriptor socket = accept();
    if (socket.is_open()) {
      const Supply supply = supply_behind(socket);
      handler_(std::move(socket), supply);
      continue;
    }
    if (errno == EAGAIN) return;
    if (errno == ECONNABORTED) continue;

    if ((errno == EMFILE || errno == ENFILE) && spare_.is_open()) {
      close(spare_.release());
      if (socket = accept(); socket.is_open()) handler_(std::move(socket), Supply::scarce);
    }
    // The socket stays readable, so watching it now would spin. Clients wait in the backlog.
    set_accepting(false);
    retry_.start(kRetryDelay);
    return;
  }
}

void Listener::set_accepting(bool accepting) {
  for (Watch& socket : sockets_) socket.set_watching(accepting);
}

}  // namespace pgfan::server
