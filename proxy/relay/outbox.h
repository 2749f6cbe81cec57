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

  // For home's replies and pgfan's own. While a helper's message is half sent they are set aside,
  // because an idle home can speak at any time.
  [[nodiscard]] protocol::Buffer& buffer() { return open_ == Open::helper ? aside_ : *target_; }
  void from_home(std::string_view bytes, bool ends_message) {
    buffer().append(bytes);
    if (open_ != Open::helper) open_ = ends_message ? Open::none : Open::home;
  }
  void from_helper(std::string_view bytes, bool ends_message) {
    target_->append(bytes);
    open_ = ends_message ? Open::none : Open::helper;
    if (!ends_message) return;
    target_->append(aside_.view());
    aside_.clear();
  }
  [[nodiscard]] bool mid_message() const { return open_ != Open::none || released_part_; }
  [[nodiscard]] bool holds_back_home() const { return full() || aside_.size() >= kHighWater; }
  [[nodiscard]] bool full() const { return client_.size() >= kHighWater; }

  // Sends what follows to `hold` instead, or with null to the client again.
  void divert(protocol::Buffer* hold) { target_ = hold != nullptr ? hold : &client_; }
  // Past a diversion, for what was held.
  void release(std::string_view bytes, bool ends_message) {
    client_.append(bytes);
    released_part_ = !ends_message;
  }

 private:
  // Whose message is half sent.
  enum class Open : uint8_t { none, home, helper };

  protocol::Buffer& client_;
  protocol::Buffer* target_;
  protocol::Buffer aside_;
  Open open_ = Open::none;
  bool released_part_ = false;
};

}  // namespace pgfan::relay
