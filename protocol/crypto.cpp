#include "protocol/crypto.h"

#include <absl/strings/escaping.h>
#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/rand.h>

#include <memory>
#include <stdexcept>
#include <vector>

namespace pgfan::protocol {
namespace {

void check(bool succeeded) {
  if (!succeeded) throw std::runtime_error("OpenSSL failed to hash or to give random bytes");
}

using Mac = std::unique_ptr<EVP_MAC_CTX, decltype(&EVP_MAC_CTX_free)>;

Mac new_hmac() {
  const std::unique_ptr<EVP_MAC, decltype(&EVP_MAC_free)> algorithm(
      EVP_MAC_fetch(nullptr, "HMAC", nullptr), EVP_MAC_free);
  check(algorithm != nullptr);
  Mac mac(EVP_MAC_CTX_new(algorithm.get()), EVP_MAC_CTX_free);
  std::string digest = "SHA256";
  const std::array parameters = {
      OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, digest.data(), 0),
      OSSL_PARAM_construct_end()};
  check(mac && EVP_MAC_CTX_set_params(mac.get(), parameters.data()) == 1);
  return mac;
}

}  // namespace

std::string random_bytes(size_t count) {
  std::vector<unsigned char> bytes(count);
  check(RAND_bytes(bytes.data(), static_cast<int>(count)) == 1);
  return std::string(as_view(bytes.data(), count));
}

bool secrets_equal(std::string_view one, std::string_view other) {
  return one.size() == other.size() && CRYPTO_memcmp(one.data(), other.data(), one.size()) == 0;
}

Digest sha256(std::string_view bytes) {
  Digest digest{};
  check(EVP_Digest(bytes.data(), bytes.size(), digest.data(), nullptr, EVP_sha256(), nullptr) == 1);
  return digest;
}

Digest hmac_sha256(std::string_view key, std::string_view bytes) {
  // Looking the algorithms up costs more than the hashing, and a login does this four times.
  thread_local const Mac mac = new_hmac();
  // A null key would mean the last one again.
  if (key.empty()) key = "";
  Digest digest{};
  check(EVP_MAC_init(mac.get(), as_unsigned(key), key.size(), nullptr) == 1 &&
        EVP_MAC_update(mac.get(), as_unsigned(bytes), bytes.size()) == 1 &&
        EVP_MAC_final(mac.get(), digest.data(), nullptr, digest.size()) == 1);
  return digest;
}

Digest pbkdf2_sha256(std::string_view password, std::string_view salt, unsigned iterations) {
  Digest digest{};
  check(PKCS5_PBKDF2_HMAC(password.data(), static_cast<int>(password.size()), as_unsigned(salt),
                          static_cast<int>(salt.size()), static_cast<int>(iterations), EVP_sha256(),
                          digest.size(), digest.data()) == 1);
  return digest;
}

std::string md5_hash(std::string_view password, std::string_view role) {
  const std::string joined = std::string(password).append(role);
  std::array<unsigned char, 16> digest{};
  // A FIPS system has no MD5.
  if (EVP_Digest(joined.data(), joined.size(), digest.data(), nullptr, EVP_md5(), nullptr) != 1) {
    return {};
  }
  return "md5" + absl::BytesToHexString(std::string(as_view(digest.data(), digest.size())));
}

std::string md5_answer(std::string_view hash, std::string_view salt) {
  return hash.empty() ? std::string() : md5_hash(hash.substr(3), salt);
}

}  // namespace pgfan::protocol
