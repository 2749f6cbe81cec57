#include "pool/connection.h"

#include "pool/depot.h"

namespace pgfan::pool {

using metrics::BackendState;

Connection::Connection(Opened opened, const Want& want, std::shared_ptr<const Upstream> route,
                       Depot& owner)
    : stream(std::move(opened.stream)),
      backend(stream->output(), std::move(opened.reported)),
      identity(want.identity),
      upstream(std::move(route)),
      cancel_target(std::move(opened.cancel_target)),
      has_login_trigger(opened.server.has_login_trigger),
      depot(&owner) {
  backend.pid = opened.pid;
  backend.server = std::move(opened.server.start_time);
  backend.login_role = std::move(opened.server.role);
  backend.round_trip = opened.server.round_trip;
  backend.login_name = backend.application_name = want.application_name;
  stream->set_listener(this);
}

void Connection::on_bytes(std::string_view bytes) {
  // Waiting for the server to hang up is not worth reading a large result.
  constexpr size_t kMostDiscarded = size_t{1} << 20U;
  if (state == BackendState::closing) {
    discarded_ += bytes.size();
    if (discarded_ > kMostDiscarded) depot->destroy(*this);
    return;
  }
  backend.conversation.receive(bytes);
  depot->on_progress(*this);
}

void Connection::on_drained() {
  depot->on_progress(*this);
}

void Connection::on_end_of_input() {
  on_broken("the server closed the connection");
}

void Connection::on_broken(std::string_view cause) {
  if (state == BackendState::closing) return depot->destroy(*this);
  backend.conversation.lose(
      protocol::Error::fatal("08006", "pgfan lost its connection to the server")
          .with_detail(cause));
  depot->on_progress(*this);
}

}  // namespace pgfan::pool
