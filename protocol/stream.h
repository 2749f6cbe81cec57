#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "protocol/buffer.h"
#include "protocol/loop.h"

namespace pgfan::protocol {

class TlsSession;

// A connected socket, plain or TLS. An idle one holds no buffer. Destroying it closes the socket;
// do that from the loop, never inside one of its callbacks.
class Stream {
 public:
  // Called from the loop only, never inside a call on the stream.
  class Listener {
   public:
    // `bytes` are valid during the call. One read per turn, so that no socket starves another.
    virtual void on_bytes(std::string_view bytes) = 0;
    // Output that flush() had to leave behind has now all been written.
    virtual void on_drained() = 0;
    // The peer will send no more. Writing may still work.
    virtual void on_end_of_input() = 0;
    // Nothing works any more, and no call follows. While reading is on, whatever the peer sent
    // before it went is delivered first.
    virtual void on_broken(std::string_view cause) = 0;

   protected:
    ~Listener() = default;
  };

  // Takes a non-blocking socket that is connected, or still connecting.
  Stream(Loop& loop, int socket);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  // Without one nothing is read, and the news of a break waits for the next.
  void set_listener(Listener* listener);
  // On at first. Costs nothing when the value is unchanged. A reset is noticed while off, too.
  void set_reading(bool reading) {
    if (reading == reading_) return;
    reading_ = reading;
    if (reading) resume();
  }

  // Append, then flush(). The address is stable for the stream's life. It is empty only when all
  // has reached the socket, or the stream is broken.
  Buffer& output() { return output_; }
  // Writes what the socket takes now and the rest when it can. Costs nothing when output is empty.
  void flush() {
    if (!output_.empty() && !blocked_) write();
  }
  // Tells the peer, once output is written, that no more will come.
  void end_output();

  // From here on all bytes pass through `session`. Output must be empty; what is flushed later
  // waits for the handshake, and a failed handshake breaks the stream.
  void start_tls(std::unique_ptr<TlsSession> session);
  [[nodiscard]] bool is_tls() const { return tls_ != nullptr; }
  // Null on a plain stream.
  [[nodiscard]] const TlsSession* tls() const { return tls_.get(); }
  // For asking the kernel about the peer, not for reading or writing.
  [[nodiscard]] int socket() const { return socket_; }

  // Moving to another thread: leave_loop() on the old one, then join_loop() on the new one. In
  // between, any one thread may flush or destroy it.
  void leave_loop();
  void join_loop(Loop& loop);

 private:
  struct Watch;
  enum class Health : uint8_t { sound, failed, reported };
  enum class Input : uint8_t { open, tls_starting, end_pending, ended };
  enum class Output : uint8_t { open, ending, ended };

  [[nodiscard]] bool wants_input() const {
    return reading_ && listener_ != nullptr && input_ != Input::ended;
  }
  [[nodiscard]] int wanted_events() const;
  void watch_for(int events);
  void resume();
  void schedule_turn();
  void take_turn();
  void on_poll(int status, int events);
  void on_unwanted_event(int events);

  // False if the socket had nothing to give.
  bool read();
  void unseal(std::string_view records);

  void write();
  void write_sealed();
  // How much the socket took. Less than all leaves the stream blocked or failed.
  size_t send(std::string_view bytes);
  void fail(int error);

  Watch* watch_ = nullptr;
  Listener* listener_ = nullptr;
  std::unique_ptr<TlsSession> tls_;
  Buffer output_;
  // The front of output_ whose records wait in the session.
  uint32_t sealed_size_ = 0;
  int socket_;
  int error_ = 0;
  Health health_ = Health::sound;
  Input input_ = Input::open;
  Output output_state_ = Output::open;
  bool reading_ = true;
  bool blocked_ = false;
};

}  // namespace pgfan::protocol
