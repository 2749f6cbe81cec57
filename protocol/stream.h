#pragma once

#include <string_view>

#include "protocol/buffer.h"
#include "protocol/loop.h"

namespace pgfan::protocol {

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
    // Nothing works any more, and no call follows.
    virtual void on_broken(std::string_view cause) = 0;

   protected:
    ~Listener() = default;
  };

  // Takes a connected, non-blocking socket.
  Stream(Loop& loop, int socket);
  ~Stream();

  void set_listener(Listener* listener);
  // On at first. Costs nothing when the value is unchanged. A reset is noticed while off, too.
  void set_reading(bool reading);

  // Append, then flush(). The address is stable for the stream's life.
  Buffer& output();
  // Writes what the socket takes now and the rest when it can. Costs nothing when output is empty.
  void flush();
  // Tells the peer, once output is written, that no more will come.
  void end_output();

  [[nodiscard]] bool is_tls() const;

  // Moving to another thread: leave_loop() on the old one, then join_loop() on the new one.
  void leave_loop();
  void join_loop(Loop& loop);
};

}  // namespace pgfan::protocol
