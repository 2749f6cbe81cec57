#pragma once

#include <array>
#include <string>
#include <string_view>

// OpenSSL's primitives over strings. They throw std::runtime_error if OpenSSL itself fails.
namespace pgfan::protocol {

using Digest = std::array<unsigned char, 32>;

// NOLINTBEGIN(*-reinterpret-cast): OpenSSL's bytes are unsigned
inline const unsigned char* as_unsigned(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}
inline std::string_view as_view(const unsigned char* bytes, size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}
// NOLINTEND(*-reinterpret-cast)
inline std::string_view as_view(const Digest& digest) {
  return as_view(digest.data(), digest.size());
}

// Unguessable.
std::string random_bytes(size_t count);
// Takes the same time wherever they differ.
bool secrets_equal(std::string_view one, std::string_view other);

Digest sha256(std::string_view bytes);
Digest hmac_sha256(std::string_view key, std::string_view bytes);
Digest pbkdf2_sha256(std::string_view password, std::string_view salt, unsigned iterations);

// What PostgreSQL stores for an md5 password. Both are empty where OpenSSL forbids MD5.
std::string md5_hash(std::string_view password, std::string_view role);
// The answer to AuthenticationMD5Password, given what md5_hash() returned.
std::string md5_answer(std::string_view hash, std::string_view salt);

}  // namespace pgfan::protocol
