#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>

// What Linux tells about the sockets of other processes on this machine. Any thread may ask.
namespace pgfan::protocol {

// The OS user at the other end of a Unix socket or a loopback connection, if the kernel tells.
std::optional<uid_t> peer_user(int socket);

// False only if the kernel says that nothing here listens on the port. Connects nowhere.
bool may_have_tcp_listener(uint16_t port);

}  // namespace pgfan::protocol
