#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "pool/credentials.h"
#include "protocol/scram.h"

namespace pgfan::login {

// A role's secret, ready for checking logins. Any thread may use it.
class Account {
 public:
  // From a password, an md5 hash or a SCRAM verifier, told apart as PostgreSQL does. Null for an
  // empty secret or a damaged verifier. `salt` serves if it is a password.
  static std::shared_ptr<const Account> from_secret(std::string_view secret,
                                                    protocol::scram::Salt salt);

  // For credentials that hold a password or an md5 hash.
  Account(std::shared_ptr<const pool::Credentials> credentials, protocol::scram::Salt salt);
  explicit Account(protocol::scram::Verifier verifier);

  // Empty unless the secret is an md5 hash, which cannot check a SCRAM login.
  [[nodiscard]] std::string_view md5_hash() const;
  [[nodiscard]] const protocol::scram::Salt& salt() const { return salt_; }
  // The first call derives it from a password, which takes a millisecond or two.
  [[nodiscard]] const protocol::scram::Verifier& verifier() const;
  // Null if only the verifier is known.
  [[nodiscard]] const std::shared_ptr<const pool::Credentials>& credentials() const {
    return credentials_;
  }

 private:
  std::shared_ptr<const pool::Credentials> credentials_;
  protocol::scram::Salt salt_;
  mutable std::mutex mutex_;
  mutable std::optional<protocol::scram::Verifier> verifier_;
};

}  // namespace pgfan::login
