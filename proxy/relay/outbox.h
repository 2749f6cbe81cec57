#pragma once

#include "protocol/buffer.h"
#include "protocol/error.h"
#include "protocol/framer.h"

namespace pgfan::relay {

// The way to the client. Whoever fills it stops reading its source while it is full().
class Outbox {
 public:
  static constexpr size_t kHighWater = size_t{256} << 10U;

  explicit Outbox(protocol::Buffer& client) : client_(client), target_(&client) {}

  // For whole messages.
  [[nodiscard]] protocol::Buffer& buffer() { return *target_; }
  void append(std::string_view bytes, bool ends_message) {
    target_->append(bytes);
    mid_message_ = !ends_message;
  }
  [[nodiscard]] bool mid_message() const { return mid_message_; }
  [[nodiscard]] bool full() const { return client_.size() >= kHighWater; }

  // Sends what follows to `hold` instead, or with null to the client again.
  void divert(protocol::Buffer* hold) { target_ = hold != nullptr ? hold : &client_; }
  // Past a diversion, for what was held.
  void release(std::string_view bytes) { client_.append(bytes); }

 private:
  protocol::Buffer& client_;
  protocol::Buffer* target_;
  bool mid_message_ = false;
};

}  // namespace pgfan::relay
