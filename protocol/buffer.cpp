#include "protocol/buffer.h"

#include <algorithm>
#include <utility>

namespace pgfan::protocol {

void Buffer::make_room(size_t count) {
  // The largest size that malloc serves from its per-thread cache.
  constexpr size_t kSmallest = 1024;
  const size_t held = size();
  const size_t capacity = std::max(kSmallest, (2 * held) + count);
  auto bytes = std::make_unique_for_overwrite<Bytes>(capacity);
  if (held > 0) std::memcpy(bytes.get(), data(), held);
  bytes_ = std::move(bytes);
  capacity_ = capacity;
  begin_ = 0;
  end_ = held;
}

void Buffer::swap(Buffer& other) noexcept {
  std::swap(bytes_, other.bytes_);
  std::swap(begin_, other.begin_);
  std::swap(end_, other.end_);
  std::swap(capacity_, other.capacity_);
}

}  // namespace pgfan::protocol
