#include "pool/link.h"

#include <utility>

#include "protocol/neighbours.h"
#include "protocol/startup.h"
#include "protocol/tls_session.h"
#include "protocol/wire.h"

namespace pgfan::pool {

Link::Link(protocol::Loop& loop, Endpoint endpoint, protocol::Buffer first_message, Owner& owner)
    : endpoint_(std::move(endpoint)), first_message_(std::move(first_message)), owner_(owner) {
  std::string cause = connect(loop);
  if (cause.empty()) return;
  anchor_ = std::make_shared<Link*>(this);
  loop.defer([anchor = std::weak_ptr(anchor_), cause = std::move(cause)] {
    if (const auto link = anchor.lock()) (*link)->on_broken(cause);
  });
}

std::string Link::connect(protocol::Loop& loop) {
  const Upstream::Route& route = endpoint_.upstream->route();
  const int socket = protocol::start_connect(endpoint_.address, route.keepalive);
  if (socket < 0) return protocol::describe_errno(-socket);
  stream_ = std::make_unique<protocol::Stream>(loop, socket);
  if (endpoint_.address.is_unix() && route.required_peer &&
      protocol::peer_user(socket) != route.required_peer) {
    return "it does not run as the user that requirepeer names";
  }
  stream_->set_listener(this);
  if (endpoint_.tls == Endpoint::Tls::off) {
    send_first_message();
  } else {
    protocol::Writer(stream_->output()).u32(protocol::kSslRequest);
    stream_->flush();
  }
  return {};
}

std::unique_ptr<protocol::Stream> Link::release() {
  phase_ = Phase::over;
  if (stream_) stream_->set_listener(nullptr);
  return std::move(stream_);
}

void Link::on_bytes(std::string_view bytes) {
  if (phase_ == Phase::open) {
    owner_.on_bytes(bytes);
  } else if (phase_ == Phase::asking_for_tls) {
    read_tls_answer(bytes);
  }
}

void Link::read_tls_answer(std::string_view answer) {
  if (answer == "S") {
    stream_->start_tls(
        protocol::TlsSession::connect(*endpoint_.upstream->route().tls, endpoint_.host->name));
  } else if (answer != "N") {
    // Not passed on even if it is an error: anyone on the way could have written it.
    return on_broken(answer.starts_with('E')
                         ? "it answered the request for TLS with an error"
                         : "its answer to the request for TLS is not PostgreSQL's");
  } else if (endpoint_.tls == Endpoint::Tls::required) {
    return on_broken("it does not offer TLS, which sslmode requires");
  }
  send_first_message();
}

void Link::send_first_message() {
  phase_ = Phase::open;
  stream_->output() = std::move(first_message_);
  stream_->flush();
}

void Link::on_end_of_input() {
  if (phase_ != Phase::open || !stream_->output().empty()) {
    return on_broken("it closed the connection");
  }
  phase_ = Phase::over;
  owner_.on_closed();
}

void Link::on_broken(std::string_view cause) {
  if (std::exchange(phase_, Phase::over) != Phase::over) owner_.on_failure(cause);
}

}  // namespace pgfan::pool
