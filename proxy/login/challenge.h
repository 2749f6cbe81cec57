#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "protocol/buffer.h"
#include "protocol/error.h"
#include "proxy/login/account.h"

namespace pgfan::login {

// Has a client prove that it knows a role's password. It touches no socket.
class Challenge {
 public:
  struct Continues {};
  struct WrongPassword {};
  using Proved = std::shared_ptr<const pool::Credentials>;
  using Step = std::variant<Continues, Proved, WrongPassword, protocol::Error>;

  // Appends the first request. With no account it goes through the same motions, showing
  // `mock_salt`, and ends in WrongPassword. A non-empty `end_point` offers channel binding.
  Challenge(std::shared_ptr<const Account> account, protocol::scram::Salt mock_salt,
            const std::string& end_point, protocol::Buffer& out);

  // Takes the body of a password message and appends what is due, short of AuthenticationOk.
  Step read(std::string_view body, protocol::Buffer& out);

 private:
  enum class Phase : uint8_t { md5, scram_first, scram_final };

  [[nodiscard]] Step read_md5(std::string_view body) const;
  Step read_scram_first(std::string_view body, protocol::Buffer& out);
  Step read_scram_final(std::string_view body, protocol::Buffer& out);

  std::shared_ptr<const Account> account_;
  // No proof matches its stored key of zeros.
  protocol::scram::Verifier mock_;
  protocol::scram::Server scram_;
  std::string md5_salt_;
  Phase phase_ = Phase::scram_first;
};

}  // namespace pgfan::login
