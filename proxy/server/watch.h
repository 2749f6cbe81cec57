#pragma once

#include <uv.h>

#include <functional>

#include "protocol/loop.h"
#include "proxy/server/descriptor.h"

namespace pgfan::server {

// Calls back whenever a descriptor is readable. It lives on the loop's thread, and must not be
// destroyed in its callback.
class Watch {
 public:
  Watch(protocol::Loop& loop, Descriptor descriptor, std::function<void()> on_readable);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

  [[nodiscard]] int descriptor() const { return descriptor_.get(); }
  // On at first.
  void set_watching(bool watching);

 private:
  Descriptor descriptor_;
  std::function<void()> on_readable_;
  // Freed by the loop, after this object is gone.
  uv_poll_t* poll_;
};

}  // namespace pgfan::server
