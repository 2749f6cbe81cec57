#pragma once

#include <functional>
#include <list>
#include <string>
#include <vector>

#include "protocol/loop.h"
#include "protocol/socket.h"
#include "proxy/config/config.h"
#include "proxy/server/descriptor.h"
#include "proxy/server/watch.h"

namespace pgfan::server {

// Accepts connections on every address of some endpoints. It lives on one loop's thread.
class Listener {
 public:
  // `scarce` means that the process is nearly out of descriptors, so the socket should be
  // short-lived.
  enum class Supply : uint8_t { ample, scarce };
  // The socket is non-blocking.
  using Handler = std::function<void(Descriptor socket, Supply supply)>;

  // Throws std::runtime_error naming the address and the cause.
  Listener(protocol::Loop& loop, const std::vector<config::Endpoint>& endpoints, Handler handler);

  // With the ports that the system picked.
  [[nodiscard]] const std::string& addresses() const { return addresses_; }

 private:
  // Removes a Unix socket's file.
  class SocketFile {
   public:
    explicit SocketFile(std::string path) : path_(std::move(path)) {}
    SocketFile(const SocketFile&) = delete;
    SocketFile& operator=(const SocketFile&) = delete;
    ~SocketFile() { unlink(path_.c_str()); }

   private:
    std::string path_;
  };

  void listen_on_tcp(const config::Endpoint& endpoint);
  void listen_on_unix(const std::string& path);
  void add(Descriptor socket, const std::string& address);
  void accept_from(int listening);
  void set_accepting(bool accepting);

  protocol::Loop& loop_;
  Handler handler_;
  std::string addresses_;
  std::list<Watch> sockets_;
  std::list<SocketFile> files_;
  // Given up when no descriptor is left, so that a client can still be told.
  Descriptor spare_;
  protocol::Timer retry_;
};

}  // namespace pgfan::server
