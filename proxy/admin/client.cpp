#include "proxy/admin/client.h"

#include "protocol/framer.h"
#include "protocol/messages.h"
#include "protocol/wire.h"

namespace pgfan::admin {
namespace {

using protocol::Error;
using protocol::Writer;

constexpr size_t kMaxMessage = 8192;

}  // namespace

Client::Client(protocol::Loop& loop, login::Admission admission, Handlers handlers)
    : stream_(std::move(admission.stream)),
      role_(admission.startup.at("user")),
      on_query_(std::move(handlers.on_query)),
      next_turn_(loop, [this] { advance(); }),
      end_(loop, std::move(handlers.on_closed)) {
  input_.append(admission.early_bytes);
  stream_->join_loop(loop);
  stream_->set_listener(this);
  stream_->set_reading(false);
}

void Client::welcome() {
  // What drivers insist on. The version is the one whose protocol the console speaks.
  const protocol::Parameters parameters = {{"server_version", "15.0 (pgfan " PGFAN_VERSION ")"},
                                           {"server_encoding", "UTF8"},
                                           {"client_encoding", "UTF8"},
                                           {"DateStyle", "ISO"},
                                           {"TimeZone", "UTC"},
                                           {"integer_datetimes", "on"},
                                           {"standard_conforming_strings", "on"}};
  // No session has this key, so a cancel does nothing.
  protocol::encode_greeting(output(), parameters, {0, std::string(4, '\0')});
  state_ = State::idle;
  proceed();
}

void Client::answer(std::string_view tag) {
  if (tag.empty()) {
    Writer(output(), 'I').bytes({});
  } else {
    Writer(output(), 'C').cstring(tag);
  }
  become_idle();
}

void Client::answer(const Error& error) {
  error.encode(output());
  become_idle();
}

void Client::close(const Error& error) {
  if (state_ == State::closed) return;
  error.encode(output());
  stream_->flush();
  close();
}

void Client::on_bytes(std::string_view bytes) {
  input_.append(bytes);
  advance();
}

// One message a turn, so that a flood of commands cannot keep the loop from accepting.
void Client::advance() {
  const bool free =
      (state_ == State::idle || state_ == State::skipping_to_sync) && output().empty();
  // A PAUSE can take for ever, and only reading shows that its sender has left.
  stream_->set_reading(state_ == State::owing && input_.size() < kMaxMessage);
  if (!free) return;

  if (input_.size() < protocol::kHeaderSize) return stream_->set_reading(true);
  const size_t size = protocol::declared_size(input_.view());
  if (size == 0 || size > kMaxMessage) {
    return close(Error::fatal("08P01", "invalid message length for the admin console"));
  }
  if (input_.size() < size) return stream_->set_reading(true);

  const protocol::Piece message{input_.view().front(), input_.view().substr(0, size)};
  handle(message.type, message.body());
  input_.consume(size);
  proceed();
}

void Client::handle(char type, std::string_view body) {
  if (type == 'X') return close();
  if (type == 'S') return become_idle();
  if (type == 'H' || state_ == State::skipping_to_sync) return;
  if (type == 'Q') {
    state_ = State::owing;
    return on_query_(*this, protocol::Reader(body).cstring());
  }
  if (std::string_view("PBDEC").find(type) == std::string_view::npos) {
    return close(Error::fatal("08P01", "invalid message type for the admin console"));
  }
  Error::statement("0A000", "the admin console takes only simple queries")
      .with_hint("Use psql, or turn off your driver's prepared statements.")
      .encode(output());
  state_ = State::skipping_to_sync;
}

void Client::become_idle() {
  if (state_ == State::closed) return;
  protocol::encode_ready(output(), 'I');
  state_ = State::idle;
  proceed();
}

void Client::proceed() {
  stream_->flush();
  next_turn_.start({});
}

void Client::close() {
  state_ = State::closed;
  end_.start({});
}

}  // namespace pgfan::admin
