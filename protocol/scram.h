#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// SCRAM-SHA-256 (RFC 5802 and 7677) as PostgreSQL speaks it: bytes in, bytes out.
namespace pgfan::protocol::scram {

inline constexpr std::string_view kMechanism = "SCRAM-SHA-256";
inline constexpr std::string_view kMechanismPlus = "SCRAM-SHA-256-PLUS";
inline constexpr uint32_t kDefaultIterations = 4096;
inline constexpr size_t kSaltSize = 16;

using Key = std::array<unsigned char, 32>;

struct Salt {
  std::string bytes;
  uint32_t iterations = kDefaultIterations;
  bool operator==(const Salt&) const = default;
};

// Enough to check a login, but not to make one.
struct Verifier {
  Salt salt;
  Key stored_key{};
  Key server_key{};

  // From the form in pg_authid: SCRAM-SHA-256$iterations:salt$stored_key:server_key.
  static std::optional<Verifier> parse(std::string_view text);
};

// Enough to log in to a server that holds the same salt.
struct Keys {
  Salt salt;
  Key client_key{};
  Key server_key{};

  // Slow by design: about a millisecond for the default number of iterations.
  static Keys derive(std::string_view password, Salt salt);
  [[nodiscard]] Verifier verifier() const;
  bool operator==(const Keys&) const = default;
};

std::string make_nonce();

// The side that logs in. Call its methods in the order declared.
class Client {
 public:
  enum class Binding : uint8_t {
    unsupported,
    // Told to the server, which can so detect that its offer was removed on the way.
    not_offered,
    used,
  };

  // `end_point` is the hash of the server's certificate. PostgreSQL ignores `user`.
  Client(Binding binding, std::string_view end_point, std::string nonce = make_nonce(),
         std::string_view user = "");

  [[nodiscard]] std::string first_message() const;
  // Empty if the message is malformed.
  std::optional<Salt> read_server_first(std::string_view message);
  std::string final_message(const Keys& keys);
  // Whether the server proved that it knows the verifier.
  [[nodiscard]] bool accepts_server_final(std::string_view message) const;

 private:
  std::string header_;
  std::string end_point_;
  std::string nonce_;
  std::string transcript_;
  std::string expected_;
};

// The side that checks a login. Call its methods in the order declared.
class Server {
 public:
  enum class Fault : uint8_t { none, malformed, binding_mismatch, wrong_proof };

  // `end_point` is the hash of our certificate, or empty if channel binding was not offered.
  explicit Server(std::string end_point, std::string nonce = make_nonce());

  Fault read_client_first(std::string_view mechanism, std::string_view message);
  std::string first_message(const Salt& salt);
  Fault read_client_final(std::string_view message, const Verifier& verifier);
  // These two need a proof that was accepted.
  [[nodiscard]] const std::string& final_message() const { return final_message_; }
  [[nodiscard]] const Key& client_key() const { return client_key_; }

 private:
  std::string end_point_;
  std::string nonce_;
  std::string binding_;
  std::string transcript_;
  std::string final_message_;
  Key client_key_{};
};

}  // namespace pgfan::protocol::scram
