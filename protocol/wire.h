#pragma once

#include <arpa/inet.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "protocol/buffer.h"

namespace pgfan::protocol {

// A type byte and a length that counts itself but not the type.
inline constexpr size_t kHeaderSize = 5;

// The one checked cursor over a peer's bytes. A read past the end yields zero or an empty view and
// clears ok(), so a decoder checks once, at its end. Views borrow from the bytes given.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  std::string_view bytes(size_t count) {
    if (count > rest_.size()) return overrun();
    const std::string_view taken(rest_.data(), count);
    rest_.remove_prefix(count);
    return taken;
  }
  char byte() { return integer<char>(); }
  uint16_t u16() { return ntohs(integer<uint16_t>()); }
  uint32_t u32() { return ntohl(integer<uint32_t>()); }
  std::string_view cstring() {
    // Most names are empty, and not worth a search.
    const size_t end = rest_.starts_with('\0') ? 0 : rest_.find('\0');
    if (end == std::string_view::npos) return overrun();
    return {bytes(end + 1).data(), end};
  }
  std::string_view rest() { return bytes(rest_.size()); }

  [[nodiscard]] size_t left() const { return rest_.size(); }
  [[nodiscard]] bool ok() const { return ok_; }
  [[nodiscard]] bool finished() const { return ok_ && rest_.empty(); }

 private:
  template <typename Integer>
  Integer integer() {
    Integer value = 0;
    const std::string_view part = bytes(sizeof value);
    if (!part.empty()) std::memcpy(&value, part.data(), sizeof value);
    return value;
  }
  std::string_view overrun() {
    ok_ = false;
    rest_ = {};
    return {};
  }

  std::string_view rest_;
  bool ok_ = true;
};

// Appends one message to a buffer; its length is filled in when the writer goes out of scope.
class Writer {
 public:
  // The start-up messages have a length but no type.
  explicit Writer(Buffer& out) : out_(out), length_at_(out.size()) { u32(0); }
  Writer(Buffer& out, char type) : out_(out), length_at_(out.size() + 1) { byte(type).u32(0); }
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  ~Writer() {
    const uint32_t length = htonl(static_cast<uint32_t>(out_.size() - length_at_ + promised_));
    std::memcpy(out_.data() + length_at_, &length, sizeof length);
  }

  Writer& bytes(std::string_view value) {
    out_.append(value);
    return *this;
  }
  Writer& byte(char value) { return bytes({&value, 1}); }
  Writer& u16(size_t value) { return integer(htons(static_cast<uint16_t>(value))); }
  Writer& u32(size_t value) { return integer(htonl(static_cast<uint32_t>(value))); }
  Writer& cstring(std::string_view value) { return bytes(value).byte('\0'); }
  // Counts in the length bytes that will be appended later.
  void promise(size_t count) { promised_ = count; }

 private:
  Writer& integer(auto value) {
    return bytes({reinterpret_cast<const char*>(&value), sizeof value});
  }

  Buffer& out_;
  size_t length_at_;
  size_t promised_ = 0;
};

}  // namespace pgfan::protocol
