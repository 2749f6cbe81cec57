#include "protocol/neighbours.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "protocol/socket.h"

namespace pgfan::protocol {
namespace {

struct Diagnosis {
  nlmsghdr header;
  inet_diag_msg socket;
};

// The first part of the kernel's answer about TCP sockets. Its type is zero if there was none.
Diagnosis diagnose(const inet_diag_req_v2& query, uint16_t flags) {
  struct {
    nlmsghdr header;
    inet_diag_req_v2 query;
  } request{.header = {}, .query = query};
  request.header.nlmsg_len = sizeof request;
  request.header.nlmsg_type = SOCK_DIAG_BY_FAMILY;
  request.header.nlmsg_flags = NLM_F_REQUEST | flags;
  request.query.sdiag_protocol = IPPROTO_TCP;
  request.query.id.idiag_cookie[0] = request.query.id.idiag_cookie[1] = INET_DIAG_NOCOOKIE;

  Diagnosis answer{};
  const int kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
  if (kernel < 0) return answer;
  if (send(kernel, &request, sizeof request, 0) > 0) {
    recv(kernel, &answer, sizeof answer, MSG_DONTWAIT);
  }
  close(kernel);
  return answer;
}

}  // namespace

std::optional<uid_t> peer_user(int socket) {
  const Address peer = Address::peer_of(socket);
  if (peer.is_unix()) {
    ucred credentials{};
    socklen_t size = sizeof credentials;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0) return {};
    return credentials.uid;
  }
  if (!peer.is_local()) return {};
  const Address local = Address::local_of(socket);
  if (local.family() != peer.family()) return {};
  inet_diag_req_v2 query{};
  query.sdiag_family = static_cast<uint8_t>(peer.family());
  query.id.idiag_sport = htons(peer.port());
  query.id.idiag_dport = htons(local.port());
  std::memcpy(&query.id.idiag_src, peer.ip().data(), peer.ip().size());
  std::memcpy(&query.id.idiag_dst, local.ip().data(), local.ip().size());
  const Diagnosis answer = diagnose(query, 0);
  // A socket that its owner has closed reads as root's, and a missing one may yield a listener.
  const bool owned = answer.header.nlmsg_type == SOCK_DIAG_BY_FAMILY &&
                     answer.socket.idiag_inode != 0 && answer.socket.idiag_state != TCP_LISTEN;
  return owned ? std::optional(answer.socket.idiag_uid) : std::nullopt;
}

bool may_have_tcp_listener(uint16_t port) {
  return std::ranges::any_of(std::array<uint8_t, 2>{AF_INET, AF_INET6}, [&](uint8_t family) {
    inet_diag_req_v2 query{};
    query.sdiag_family = family;
    query.idiag_states = 1U << TCP_LISTEN;
    query.id.idiag_sport = htons(port);
    const Diagnosis answer = diagnose(query, NLM_F_DUMP);
    // An empty list ends with its error code, where the first socket would have been.
    int error = 0;
    std::memcpy(&error, &answer.socket, sizeof error);
    return answer.header.nlmsg_type != NLMSG_DONE || error != 0;
  });
}

}  // namespace pgfan::protocol
