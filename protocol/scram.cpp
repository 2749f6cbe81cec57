#include "protocol/scram.h"

#include <absl/strings/escaping.h>
#include <fmt/core.h>
#include <unicode/usprep.h>
#include <unicode/ustring.h>

#include <algorithm>
#include <charconv>
#include <climits>
#include <cstring>

#include "protocol/crypto.h"

namespace pgfan::protocol::scram {
namespace {

constexpr std::string_view kBoundHeader = "p=tls-server-end-point,,";
constexpr std::string_view kNotOfferedHeader = "y,,";
constexpr std::string_view kUnboundHeader = "n,,";

std::string encode(std::string_view bytes) {
  return absl::Base64Escape({bytes.data(), bytes.size()});
}

std::optional<std::string> decode(std::string_view text) {
  std::string bytes;
  if (!absl::Base64Unescape({text.data(), text.size()}, &bytes) || bytes.empty()) return {};
  return bytes;
}

std::optional<Key> decode_key(std::string_view text) {
  const auto bytes = decode(text);
  Key key{};
  if (!bytes || bytes->size() != key.size()) return {};
  std::memcpy(key.data(), bytes->data(), key.size());
  return key;
}

std::optional<Salt> decode_salt(std::string_view bytes, std::string_view iterations) {
  auto decoded = decode(bytes);
  uint32_t count = 0;
  const auto parsed = std::from_chars(iterations.begin(), iterations.end(), count);

  if (!decoded || parsed.ptr != iterations.end() || count == 0 || count > INT_MAX) return {};
  return Salt{.bytes = std::move(*decoded), .iterations = count};
}

// Removes and returns the text up to the separator, or all of it.
std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

// The value of the next "x=value," or empty if it has another name.
std::string_view take_attribute(std::string_view& text, char name) {
  const std::string_view attribute = take_until(text, ',');
  if (attribute.size() < 2 || attribute[0] != name || attribute[1] != '=') return {};
  return attribute.substr(2);
}

bool is_nonce(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char c) { return c > ' ' && c <= '~'; });
}

Key mask(Key key, const Key& with) {
  std::ranges::transform(key, with, key.begin(), std::bit_xor<>());
  return key;
}

// Like PostgreSQL, uses a password as it is when it is not UTF-8 or SASLprep forbids it.
std::string saslprep(std::string_view password) {
  if (std::ranges::all_of(password, [](unsigned char c) { return c < 0x80; })) {
    return std::string(password);
  }
  // NFKC makes at most 18 characters of one, each at most 3 bytes.
  const auto room = static_cast<int32_t>(password.size() * 18);
  std::u16string wide(room, u'\0');
  std::u16string prepared(room, u'\0');
  std::string narrow(size_t{3} * room, '\0');
  // An ICU call does nothing once the status holds a failure.
  UErrorCode status = U_ZERO_ERROR;
  int32_t size = 0;
  u_strFromUTF8(wide.data(), room, &size, password.data(), static_cast<int32_t>(password.size()),
                &status);
  const icu::LocalUStringPrepProfilePointer profile(
      usprep_openByType(USPREP_RFC4013_SASLPREP, &status));
  size = usprep_prepare(profile.getAlias(), wide.data(), size, prepared.data(), room,
                        USPREP_DEFAULT, nullptr, &status);
  u_strToUTF8(narrow.data(), 3 * room, &size, prepared.data(), size, &status);
  if (status > U_ZERO_ERROR || size == 0) return std::string(password);
  return narrow.substr(0, size);
}

std::string_view header_for(Client::Binding binding) {
  if (binding == Client::Binding::used) return kBoundHeader;
  return binding == Client::Binding::not_offered ? kNotOfferedHeader : kUnboundHeader;
}

}  // namespace

std::optional<Verifier> Verifier::parse(std::string_view text) {
  if (take_until(text, '$') != kMechanism) return {};
  const std::string_view iterations = take_until(text, ':');
  auto salt = decode_salt(take_until(text, '$'), iterations);
  const auto stored_key = decode_key(take_until(text, ':'));
  const auto server_key = decode_key(text);
  if (!salt || !stored_key || !server_key) return {};
  return Verifier{.salt = std::move(*salt), .stored_key = *stored_key, .server_key = *server_key};
}

Keys Keys::derive(std::string_view password, Salt salt) {
  const Digest salted = pbkdf2_sha256(saslprep(password), salt.bytes, salt.iterations);
  return {.salt = std::move(salt),
          .client_key = hmac_sha256(as_view(salted), "Client Key"),
          .server_key = hmac_sha256(as_view(salted), "Server Key")};
}

Verifier Keys::verifier() const {
  return {.salt = salt, .stored_key = sha256(as_view(client_key)), .server_key = server_key};
}

std::string make_nonce() {
  constexpr size_t kNonceSize = 18;
  return encode(random_bytes(kNonceSize));
}

Client::Client(Binding binding, std::string_view end_point, std::string nonce,
               std::string_view user)
    : header_(header_for(binding)),
      end_point_(binding == Binding::used ? end_point : ""),
      nonce_(std::move(nonce)),
      transcript_(fmt::format("n={},r={}", user, nonce_)) {}

std::string Client::first_message() const {
  return header_ + transcript_;
}

std::optional<Salt> Client::read_server_first(std::string_view message) {
  transcript_.append(",").append(message);
  const std::string_view nonce = take_attribute(message, 'r');
  if (!is_nonce(nonce) || !nonce.starts_with(nonce_) || nonce == nonce_) return {};
  nonce_ = nonce;
  const std::string_view salt = take_attribute(message, 's');
  return decode_salt(salt, take_attribute(message, 'i'));
}

std::string Client::final_message(const Keys& keys) {
  const std::string unproved = fmt::format("c={},r={}", encode(header_ + end_point_), nonce_);
  transcript_.append(",").append(unproved);
  expected_ = "v=" + encode(as_view(hmac_sha256(as_view(keys.server_key), transcript_)));
  const Key signature = hmac_sha256(as_view(sha256(as_view(keys.client_key))), transcript_);
  return unproved + ",p=" + encode(as_view(mask(keys.client_key, signature)));
}

bool Client::accepts_server_final(std::string_view message) const {
  return !expected_.empty() && secrets_equal(take_until(message, ','), expected_);
}

Server::Server(std::string end_point, std::string nonce)
    : end_point_(std::move(end_point)), nonce_(std::move(nonce)) {}

Server::Fault Server::read_client_first(std::string_view mechanism, std::string_view message) {
  const bool bound = mechanism == kMechanismPlus && !end_point_.empty();
  if (!bound && mechanism != kMechanism) return Fault::malformed;
  std::string_view header = bound ? kBoundHeader : kUnboundHeader;
  if (!bound && message.starts_with(kNotOfferedHeader)) {
    // The client saw no offer although we made one, so someone in between removed it.
    if (!end_point_.empty()) return Fault::binding_mismatch;
    header = kNotOfferedHeader;
  }
  if (!message.starts_with(header)) return Fault::malformed;
  message.remove_prefix(header.size());
  binding_ = encode(std::string(header).append(bound ? end_point_ : ""));
  transcript_ = message;

  if (!take_until(message, ',').starts_with("n=")) return Fault::malformed;
  const std::string_view nonce = take_attribute(message, 'r');
  if (!is_nonce(nonce)) return Fault::malformed;
  nonce_.insert(0, nonce);
  return Fault::none;
}

std::string Server::first_message(const Salt& salt) {
  std::string message = fmt::format("r={},s={},i={}", nonce_, encode(salt.bytes), salt.iterations);
  transcript_.append(",").append(message);
  return message;
}

Server::Fault Server::read_client_final(std::string_view message, const Verifier& verifier) {
  constexpr std::string_view kProof = ",p=";
  const size_t proof_at = message.rfind(kProof);
  if (proof_at == std::string_view::npos) return Fault::malformed;
  const auto proof = decode_key(message.substr(proof_at + kProof.size()));
  message = message.substr(0, proof_at);
  transcript_.append(",").append(message);
  const std::string_view binding = take_attribute(message, 'c');
  if (!proof || take_attribute(message, 'r') != nonce_) return Fault::malformed;
  if (binding != binding_) return Fault::binding_mismatch;

  const Key key = mask(*proof, hmac_sha256(as_view(verifier.stored_key), transcript_));
  if (!secrets_equal(as_view(sha256(as_view(key))), as_view(verifier.stored_key))) {
    return Fault::wrong_proof;
  }
  client_key_ = key;
  final_message_ = "v=" + encode(as_view(hmac_sha256(as_view(verifier.server_key), transcript_)));
  return Fault::none;
}

}  // namespace pgfan::protocol::scram
