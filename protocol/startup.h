#pragma once

#include <cstdint>

// The numbers of the messages that come before a connection is logged in.
namespace pgfan::protocol {

// Where a start-up message has its protocol version.
inline constexpr uint32_t kVersion30 = 3U << 16U;
inline constexpr uint32_t kVersion32 = kVersion30 + 2;
inline constexpr uint32_t kCancelRequest = 80877102;
inline constexpr uint32_t kSslRequest = 80877103;
inline constexpr uint32_t kGssEncRequest = 80877104;

// The first field of an Authentication message.
enum class Authentication : uint32_t {
  ok = 0,
  cleartext = 3,
  md5 = 5,
  sasl = 10,
  sasl_continue = 11,
  sasl_final = 12,
};

}  // namespace pgfan::protocol
