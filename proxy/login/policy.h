#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "pool/upstream.h"
#include "protocol/values.h"

namespace pgfan::login {

class Account;

// Who may log in, and how. Immutable, so any thread may use it.
class Policy {
 public:
  // An empty string means not set. The certificate and its key come together.
  struct Settings {
    std::shared_ptr<const pool::Upstream> upstream;
    std::string auth_file = {};
    std::string auth_query = {};
    std::vector<std::string> admins = {};
    Duration login_timeout = std::chrono::seconds(15);
    std::string tls_cert = {};
    std::string tls_key = {};
    bool tls_require = false;
  };

  // Reads the auth file, the certificate and the key. Throws std::runtime_error naming the file,
  // the line and the cause, never a secret. On a reload pass the policy in force as `previous`:
  // the salts shown for unknown roles must not change while those of real roles stay.
  explicit Policy(Settings settings, const Policy* previous = nullptr);

  [[nodiscard]] const Settings& settings() const { return settings_; }
  [[nodiscard]] bool is_admin(std::string_view role) const;
  // Empty if there is none. Its one parameter is the role.
  [[nodiscard]] const std::string& auth_query() const { return settings_.auth_query; }

  // Null if TLS is not offered.
  [[nodiscard]] const protocol::TlsContext* tls() const { return tls_.get(); }
  // The upstream's role if it has a password, and the roles of the auth file. Null for others.
  [[nodiscard]] std::shared_ptr<const Account> find(std::string_view role) const;
  // For a role with no verifier of its own, whether or not it exists.
  [[nodiscard]] protocol::scram::Salt salt_for(std::string_view role) const;
  // Empty if the client on `socket` may use the upstream's role without a password, else why not.
  [[nodiscard]] std::string_view passwordless_obstacle(int socket) const;

 private:
  void load_auth_file();

  Settings settings_;
  std::string salt_key_;
  std::map<std::string, std::shared_ptr<const Account>, std::less<>> accounts_;
  std::shared_ptr<const protocol::TlsContext> tls_;
};

}  // namespace pgfan::login
