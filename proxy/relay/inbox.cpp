#include "proxy/relay/inbox.h"

namespace pgfan::relay {
namespace {

// The server's own limits, beyond which it hangs up.
bool is_possible(char type, size_t size) {
  constexpr size_t kSmall = 10001;
  switch (type) {
    case 'Q':
    case 'P':
    case 'B':
    case 'F':
    case 'd':
      return size > 0;
    case 'D':
    case 'E':
    case 'C':
    case 'X':
    case 'c':
    case 'f':
      return size > 0 && size <= kSmall;
    case 'S':
    case 'H':
      return size == protocol::kHeaderSize;
    default:
      return false;
  }
}

[[gnu::noinline]] Message run_of_copy_data(std::string_view bytes, size_t size) {
  while (size + protocol::kHeaderSize <= bytes.size() && bytes[size] == 'd') {
    const size_t more = protocol::declared_size(bytes.substr(size));
    if (more == 0) break;
    size += more;
  }
  return {'d', bytes.substr(0, size), size};
}

}  // namespace

void Inbox::append(std::string_view bytes) {
  const size_t skipped = std::min(unwanted_, bytes.size());
  unwanted_ -= skipped;
  bytes_.append(bytes.substr(skipped));
}

[[gnu::flatten]] std::optional<Message> Inbox::at(uint64_t offset) const {
  if (offset + protocol::kHeaderSize > end()) return std::nullopt;
  std::string_view bytes = bytes_.view();
  bytes.remove_prefix(offset - position_.offset);
  const char type = bytes.front();
  const size_t size = protocol::declared_size(bytes);
  if (!is_possible(type, size)) return Message{};
  if (type == 'd') return run_of_copy_data(bytes, size);
  if (size <= bytes.size()) return Message{type, {bytes.data(), size}, size};
  if (bytes.size() < kWholeLimit) return std::nullopt;
  return Message{type, bytes, size};
}

uint64_t Inbox::end_of_segments(int count) const {
  uint64_t offset = position_.offset;
  while (count > 0) {
    const std::optional<Message> message = at(offset);
    if (!message || !message->whole() || message->type == 'X' || message->type == Message::kGarbage)
      break;
    offset += message->size;
    if (message->type == 'S' || message->type == 'Q') --count;
  }
  return offset;
}

void Inbox::pop(const Message& message) {
  if (message.type == 'Q' || message.type == 'P') readings_.erase(position_.offset);
  tail_ = message.size - message.bytes.size();
  split_ = false;
  position_ = {position_.offset + message.bytes.size(), 0};
  bytes_.consume(message.bytes.size());
}

void Inbox::discard(const Message& message) {
  pop(message);
  unwanted_ += std::exchange(tail_, 0);
}

void Inbox::pop_tail() {
  const size_t size = tail().size();
  tail_ -= size;
  position_.offset += size;
  bytes_.consume(size);
}

}  // namespace pgfan::relay
