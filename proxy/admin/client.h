#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "protocol/error.h"
#include "protocol/loop.h"
#include "protocol/stream.h"
#include "proxy/login/admission.h"

namespace pgfan::admin {

// One connection to the admin console. It frames Query messages of up to 8 KiB and hands them over
// one at a time, reading no more while an answer is unwritten, and little while one is owed.
class Client final : protocol::Stream::Listener {
 public:
  struct Handlers {
    // Must lead to answer(), at once or later, or to close().
    std::function<void(Client&, std::string_view query)> on_query;
    // Called from the loop, and must destroy the Client.
    std::function<void()> on_closed;
  };

  // The admission's stream has left its loop. Follow with welcome() or close().
  Client(protocol::Loop& loop, login::Admission admission, Handlers handlers);

  [[nodiscard]] const std::string& role() const { return role_; }

  void welcome();
  // For rows and notices, ahead of answer().
  protocol::Buffer& output() { return stream_->output(); }
  // An empty tag answers an empty query.
  void answer(std::string_view tag);
  void answer(const protocol::Error& error);
  void close(const protocol::Error& error);

 private:
  enum class State : uint8_t { owing, idle, skipping_to_sync, closed };

  void on_bytes(std::string_view bytes) override;
  void on_drained() override { advance(); }
  void on_end_of_input() override { close(); }
  void on_broken(std::string_view /*cause*/) override { close(); }

  void advance();
  void handle(char type, std::string_view body);
  void become_idle();
  void proceed();
  void close();

  std::unique_ptr<protocol::Stream> stream_;
  std::string role_;
  std::function<void(Client&, std::string_view)> on_query_;
  protocol::Buffer input_;
  State state_ = State::owing;
  protocol::Timer next_turn_;
  protocol::Timer end_;
};

}  // namespace pgfan::admin
