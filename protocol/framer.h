#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "protocol/buffer.h"
#include "protocol/wire.h"

namespace pgfan::protocol {

// A message, a part of one too large to hold, or a run of whole DataRow or CopyData messages.
struct Piece {
  char type = 0;
  // As on the wire: a first piece begins with the header.
  std::string_view bytes;
  bool first = true;
  bool last = true;

  [[nodiscard]] bool whole() const { return first && last; }
  // Of a first piece.
  [[nodiscard]] std::string_view body() const { return bytes.substr(kHeaderSize); }
};

// The size, header included, that the header at the front of `bytes` declares. Zero if no message
// can have that length.
inline size_t declared_size(std::string_view bytes) {
  constexpr uint32_t kLongest = 0x3FFFFFFF;
  Reader header(bytes);
  header.byte();
  const uint32_t length = header.u32();
  return length < 4 || length > kLongest ? 0 : size_t{length} + 1;
}

// Cuts a byte stream into messages, holding at most kWholeLimit bytes of one.
class Framer {
 public:
  // A longer message comes in pieces, the first of at least this size.
  static constexpr size_t kWholeLimit = size_t{1} << 20U;
  // The same for rows and COPY data, which nobody looks into.
  static constexpr size_t kWholeDataLimit = size_t{32} << 10U;

  // Takes the next piece off `input`, or keeps what is left of it and returns nothing. The piece is
  // valid until the next call.
  std::optional<Piece> next(std::string_view& input);
  // An impossible length was met, and nothing more will be returned.
  [[nodiscard]] bool failed() const { return state_ == State::failed; }
  [[nodiscard]] bool between_messages() const {
    return remaining_ == 0 && state_ != State::gathering;
  }

 private:
  enum class State : uint8_t { direct, gathering, gathered, failed };

  std::optional<Piece> gather(std::string_view& input);
  Piece first_piece(std::string_view bytes, size_t size);

  Buffer held_;
  size_t remaining_ = 0;
  char type_ = 0;
  State state_ = State::direct;
};

}  // namespace pgfan::protocol
