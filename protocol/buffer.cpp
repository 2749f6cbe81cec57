#include "protocol/buffer.h"

#include <algorithm>
#include <utility>

namespace pgfan::protocol {

void Buffer::make_room(size_t count) {
  // Enough for most requests and replies. Every client that waits for a backend holds one.
  constexpr size_t kSmallest = 256;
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
