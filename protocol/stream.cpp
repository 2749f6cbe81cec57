#include "protocol/stream.h"

#include <sys/socket.h>
#include <unistd.h>
#include <uv.h>

#include <algorithm>
#include <cerrno>
#include <utility>
#include <vector>

#include "protocol/socket.h"
#include "protocol/tls_session.h"
#include "protocol/uv_handle.h"

namespace pgfan::protocol {
namespace {

// Leaves room in the scratch for the rest of a TLS record that began in the read before.
constexpr size_t kReadSize = Loop::kScratchSize - (size_t{32} << 10U);
// Sealed for one system call. It bounds what a stalled TLS peer costs beyond its output.
constexpr size_t kSealSize = size_t{224} << 10U;
// libuv stops watching a socket that asks for no event, and would miss a reset. So an idle one asks
// for urgent data, which the protocol never sends.
constexpr int kResetOnly = UV_PRIORITIZED;

int pending_error(int socket) {
  int error = 0;
  socklen_t size = sizeof error;
  getsockopt(socket, SOL_SOCKET, SO_ERROR, &error, &size);
  return error;
}

}  // namespace

// The stream's seat on a loop. It outlives the stream until libuv and any deferred turn let go.
struct Stream::Watch {
  uv_poll_t poll{};
  Stream* stream = nullptr;
  Loop* loop = nullptr;
  std::shared_ptr<Watch> self;
  int events = 0;
  bool turn_scheduled = false;
};

Stream::Stream(Loop& loop, int socket) : socket_(socket) {
  join_loop(loop);
}

Stream::~Stream() {
  leave_loop();
  if (tls_ && health_ == Health::sound && output_state_ != Output::ended && !blocked_) {
    tls_->close();
    send(tls_->unsent().view());
  }
  close(socket_);
}

void Stream::join_loop(Loop& loop) {
  auto watch = std::make_shared<Watch>();
  watch_ = watch.get();
  watch_->self = std::move(watch);
  watch_->stream = this;
  watch_->loop = &loop;
  const int status = uv_poll_init(loop.native(), &watch_->poll, socket_);
  if (status < 0) {
    fail(-status);
  } else {
    watch_->poll.data = watch_;
  }
  resume();
}

void Stream::leave_loop() {
  Watch* watch = std::exchange(watch_, nullptr);
  if (watch == nullptr) return;
  watch->stream = nullptr;
  const auto let_go = [](Watch* left) { const auto last = std::move(left->self); };
  if (watch->poll.data == nullptr) return let_go(watch);
  uv_close(as_handle(&watch->poll),
           [](uv_handle_t* poll) { decltype(let_go){}(static_cast<Watch*>(poll->data)); });
}

void Stream::set_listener(Listener* listener) {
  listener_ = listener;
  if (listener != nullptr) resume();
}

void Stream::start_tls(std::unique_ptr<TlsSession> session) {
  tls_ = std::move(session);
  input_ = Input::tls_starting;
  resume();
}

void Stream::end_output() {
  if (output_state_ != Output::open) return;
  output_state_ = Output::ending;
  if (!blocked_) write();
}

int Stream::wanted_events() const {
  const int events = (wants_input() ? UV_READABLE : 0) | (blocked_ ? UV_WRITABLE : 0);
  return events == 0 ? kResetOnly : events;
}

void Stream::watch_for(int events) {
  if (watch_ == nullptr || watch_->events == events || watch_->poll.data == nullptr) return;
  watch_->events = events;
  uv_poll_start(&watch_->poll, events, [](uv_poll_t* poll, int status, int ready) {
    static_cast<Watch*>(poll->data)->stream->on_poll(status, ready);
  });
}

// Interest in an event is added at once, but dropped only when the event comes unwanted. A short
// pause in reading so costs no system call.
void Stream::resume() {
  if (watch_ == nullptr) return;
  if (health_ != Health::sound) return schedule_turn();
  if (input_ == Input::tls_starting || input_ == Input::end_pending) schedule_turn();
  const int wanted = wanted_events();
  if (watch_->events == 0 || (wanted & ~watch_->events & ~kResetOnly) != 0) watch_for(wanted);
}

void Stream::schedule_turn() {
  if (watch_ == nullptr || std::exchange(watch_->turn_scheduled, true)) return;
  watch_->loop->defer([watch = watch_->self] {
    watch->turn_scheduled = false;
    if (watch->stream != nullptr) watch->stream->take_turn();
  });
}

// Does the work that no socket event will announce.
void Stream::take_turn() {
  if (listener_ == nullptr || health_ == Health::reported) return;
  if (health_ == Health::failed) {
    // A server's last words often arrive together with its reset.
    const Watch* watch = watch_;
    if (wants_input() && input_ == Input::open && read()) {
      if (watch->stream != nullptr) schedule_turn();
      return;
    }
    health_ = Health::reported;
    listener_->on_broken(tls_ && !tls_->failure().empty() ? tls_->failure()
                                                          : describe_errno(error_));
  } else if (input_ == Input::tls_starting) {
    input_ = Input::open;
    unseal({});
  } else if (input_ == Input::end_pending && reading_) {
    input_ = Input::ended;
    listener_->on_end_of_input();
  }
}

void Stream::on_poll(int status, int events) {
  if (status < 0) return fail(pending_error(socket_));
  const Watch* watch = watch_;
  if ((events & UV_WRITABLE) != 0) {
    blocked_ = false;
    write();
    if (health_ != Health::sound) return;
    if (!blocked_ && output_.empty() && listener_ != nullptr) listener_->on_drained();
    if (watch->stream == nullptr || health_ != Health::sound) return;
    watch_for(wanted_events());
    if (events == UV_WRITABLE) return;
  }
  if ((events & UV_READABLE) == 0 || !wants_input()) return on_unwanted_event(events);
  if (input_ == Input::open) read();
}

void Stream::on_unwanted_event(int events) {
  if ((events & kResetOnly) == 0) return watch_for(wanted_events());
  const int error = pending_error(socket_);
  if (error != 0) return fail(error);
  // An orderly hang-up would wake the loop for ever. The next read or write will find it.
  watch_for(wanted_events() & ~kResetOnly);
}

bool Stream::read() {
  Loop& loop = *watch_->loop;
  char* into = (tls_ ? loop.sealed_scratch() : loop.plain_scratch()).data();
  const ssize_t count = recv(socket_, into, kReadSize, 0);
  if (count > 0) {
    const std::string_view bytes(into, static_cast<size_t>(count));
    if (tls_) {
      unseal(bytes);
    } else {
      listener_->on_bytes(bytes);
    }
    return true;
  }
  if (count == 0) {
    input_ = Input::end_pending;
    schedule_turn();
  } else if (errno != EAGAIN && errno != EINTR) {
    fail(errno);
  }
  return false;
}

// Every whole record is opened at once, so a pause in reading strands nothing inside OpenSSL.
void Stream::unseal(std::string_view records) {
  const bool was_established = tls_->is_established();
  const auto [bytes, status] = tls_->open(records, watch_->loop->plain_scratch());
  const bool output_released = !was_established && tls_->is_established() && !output_.empty();
  if (!blocked_ && (output_released || !tls_->unsent().empty())) write();
  if (status == TlsSession::Status::failed) {
    input_ = Input::ended;
    fail(EPROTO);
  } else if (status == TlsSession::Status::closed) {
    input_ = Input::end_pending;
    schedule_turn();
  }
  const Watch* watch = watch_;
  const bool drained = output_released && output_.empty() && health_ == Health::sound;
  if (!bytes.empty()) listener_->on_bytes(bytes);
  if (drained && watch->stream != nullptr && listener_ != nullptr && output_.empty()) {
    listener_->on_drained();
  }
}

void Stream::write() {
  if (health_ == Health::sound && output_state_ != Output::ended) {
    if (tls_) {
      write_sealed();
    } else if (!output_.empty()) {
      output_.consume(send(output_.view()));
    }
  }
  if (health_ != Health::sound || output_state_ == Output::ended) return output_.clear();
  if (output_state_ == Output::ending && output_.empty() && !blocked_) {
    shutdown(socket_, SHUT_WR);
    output_state_ = Output::ended;
  }
}

void Stream::write_sealed() {
  Buffer& unsent = tls_->unsent();
  if (!unsent.empty()) unsent.consume(send(unsent.view()));
  if (!unsent.empty()) return;
  output_.consume(std::min<size_t>(std::exchange(sealed_size_, 0), output_.size()));
  // Between two loops there is no scratch to borrow.
  std::vector<char> own_room(watch_ == nullptr ? Loop::kScratchSize : 0);
  const std::span<char> room = watch_ == nullptr ? own_room : watch_->loop->sealed_scratch();
  while (!output_.empty() && tls_->is_established()) {
    const std::string_view plain = output_.view().substr(0, kSealSize);
    const std::string_view records = tls_->seal(plain, room);
    if (records.empty()) return fail(EPROTO);
    const size_t sent = send(records);
    if (sent < records.size()) {
      unsent.append(records.substr(sent));
      sealed_size_ = static_cast<uint32_t>(plain.size());
      return;
    }
    output_.consume(plain.size());
  }
  if (output_state_ == Output::ending && output_.empty()) {
    tls_->close();
    if (!unsent.empty()) unsent.consume(send(unsent.view()));
  }
}

size_t Stream::send(std::string_view bytes) {
  const ssize_t count = ::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
  if (count < 0 && errno != EAGAIN && errno != EINTR) {
    fail(errno);
    return 0;
  }
  const size_t sent = count < 0 ? 0 : static_cast<size_t>(count);
  if (sent < bytes.size()) {
    blocked_ = true;
    resume();
  }
  return sent;
}

void Stream::fail(int error) {
  if (health_ != Health::sound) return;
  health_ = Health::failed;
  error_ = error == 0 ? ECONNRESET : error;
  blocked_ = false;
  watch_for(0);
  schedule_turn();
}

}  // namespace pgfan::protocol
