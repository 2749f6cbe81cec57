#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <variant>

#include "protocol/scram.h"

namespace pgfan::pool {

// What a Dial answers with when the server asks a role to prove itself. Any thread may use it.
class Credentials {
 public:
  struct None {
    bool operator==(const None&) const = default;
  };
  struct Password {
    std::string text;
    bool operator==(const Password&) const = default;
  };
  // As the server stores it: "md5" and 32 hexadecimal digits.
  struct Md5Hash {
    std::string text;
    bool operator==(const Md5Hash&) const = default;
  };
  // Keys are what a client's own login reveals of a role that is known only by its verifier.
  using Secret = std::variant<None, Password, Md5Hash, protocol::scram::Keys>;

  explicit Credentials(Secret secret = None{}) : secret_(std::move(secret)) {}

  [[nodiscard]] const Secret& secret() const { return secret_; }
  [[nodiscard]] bool is_passwordless() const { return std::holds_alternative<None>(secret_); }

  // Empty if the secret cannot answer for this salt. The last derivation is kept, because it costs
  // more than all the rest of a dial.
  [[nodiscard]] std::optional<protocol::scram::Keys> scram_keys(
      const protocol::scram::Salt& salt) const;

  // Two logins of a role give equal credentials unless its secret changed in between.
  bool operator==(const Credentials& other) const { return secret_ == other.secret_; }

 private:
  Secret secret_;
  mutable std::mutex mutex_;
  mutable std::optional<protocol::scram::Keys> derived_;
};

}  // namespace pgfan::pool
