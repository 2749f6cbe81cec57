#include "protocol/framer.h"

#include <algorithm>

namespace pgfan::protocol {
namespace {

bool is_data(char type) {
  return type == 'D' || type == 'd';
}

size_t first_piece_size(char type, size_t size) {
  return std::min(size, is_data(type) ? Framer::kWholeDataLimit : Framer::kWholeLimit);
}

std::string_view take(std::string_view& input, size_t count) {
  const std::string_view taken = input.substr(0, count);
  input.remove_prefix(taken.size());
  return taken;
}

// The size of the message at the front if all of it is there, else zero.
size_t whole_size(std::string_view bytes) {
  if (bytes.size() < kHeaderSize) return 0;
  const size_t size = declared_size(bytes);
  return size <= bytes.size() ? size : 0;
}

}  // namespace

[[gnu::flatten]] std::optional<Piece> Framer::next(std::string_view& input) {
  if (state_ == State::gathered) {
    held_.clear();
    state_ = State::direct;
  }
  if (input.empty() || failed()) return std::nullopt;
  if (remaining_ > 0) {
    const std::string_view part = take(input, remaining_);
    remaining_ -= part.size();
    return Piece{.type = type_, .bytes = part, .first = false, .last = remaining_ == 0};
  }
  size_t size = state_ == State::direct ? whole_size(input) : 0;
  if (size == 0) return gather(input);

  const char type = input.front();
  while (is_data(type) && size < input.size() && input[size] == type) {
    const size_t more = whole_size(input.substr(size));
    if (more == 0) break;
    size += more;
  }
  return Piece{.type = type, .bytes = take(input, size)};
}

[[gnu::noinline]] std::optional<Piece> Framer::gather(std::string_view& input) {
  state_ = State::gathering;
  if (held_.size() < kHeaderSize) held_.append(take(input, kHeaderSize - held_.size()));
  if (held_.size() < kHeaderSize) return std::nullopt;
  const size_t size = declared_size(held_.view());
  if (size == 0) {
    state_ = State::failed;
    return std::nullopt;
  }
  const size_t wanted = first_piece_size(held_.view().front(), size);
  held_.append(take(input, wanted - held_.size()));
  if (held_.size() < wanted) return std::nullopt;
  state_ = State::gathered;
  return first_piece(held_.view(), size);
}

Piece Framer::first_piece(std::string_view bytes, size_t size) {
  type_ = bytes.front();
  remaining_ = size - bytes.size();
  return Piece{.type = type_, .bytes = bytes, .first = true, .last = remaining_ == 0};
}

}  // namespace pgfan::protocol
