#include "proxy/server/watch.h"

#include <memory>
#include <stdexcept>

#include "protocol/uv_handle.h"

namespace pgfan::server {

Watch::Watch(protocol::Loop& loop, Descriptor descriptor, std::function<void()> on_readable)
    : descriptor_(std::move(descriptor)), on_readable_(std::move(on_readable)) {
  auto poll = std::make_unique<uv_poll_t>();
  if (const int error = uv_poll_init(loop.native(), poll.get(), descriptor_.get()); error != 0) {
    throw std::runtime_error(uv_strerror(error));
  }
  poll_ = poll.release();
  poll_->data = this;
  set_watching(true);
}

Watch::~Watch() {
  poll_->data = poll_;
  uv_close(protocol::as_handle(poll_),
           [](uv_handle_t* handle) { delete static_cast<uv_poll_t*>(handle->data); });
}

void Watch::set_watching(bool watching) {
  uv_poll_start(poll_, watching ? UV_READABLE : 0,
                [](uv_poll_t* poll, int /*status*/, int /*events*/) {
                  static_cast<Watch*>(poll->data)->on_readable_();
                });
}

}  // namespace pgfan::server
