#include "proxy/login/account.h"

namespace pgfan::login {
namespace {

using pool::Credentials;
namespace scram = protocol::scram;

bool is_md5_hash(std::string_view secret) {
  return secret.size() == 35 && secret.starts_with("md5") &&
         secret.find_first_not_of("0123456789abcdef", 3) == std::string_view::npos;
}

}  // namespace

std::shared_ptr<const Account> Account::from_secret(std::string_view secret, scram::Salt salt) {
  if (secret.empty()) return nullptr;
  if (secret.starts_with("SCRAM-SHA-256$")) {
    auto verifier = scram::Verifier::parse(secret);
    return verifier ? std::make_shared<Account>(std::move(*verifier)) : nullptr;
  }
  auto credentials =
      is_md5_hash(secret)
          ? std::make_shared<Credentials>(Credentials::Md5Hash{std::string(secret)})
          : std::make_shared<Credentials>(Credentials::Password{std::string(secret)});
  return std::make_shared<Account>(std::move(credentials), std::move(salt));
}

Account::Account(std::shared_ptr<const Credentials> credentials, scram::Salt salt)
    : credentials_(std::move(credentials)), salt_(std::move(salt)) {}

Account::Account(scram::Verifier verifier) : salt_(verifier.salt), verifier_(std::move(verifier)) {}

std::string_view Account::md5_hash() const {
  if (!credentials_) return {};
  const auto* hash = std::get_if<Credentials::Md5Hash>(&credentials_->secret());
  return hash == nullptr ? std::string_view() : hash->text;
}

const scram::Verifier& Account::verifier() const {
  const std::lock_guard lock(mutex_);
  if (!verifier_) {
    const auto& password = std::get<Credentials::Password>(credentials_->secret());
    verifier_ = scram::Keys::derive(password.text, salt_).verifier();
  }
  return *verifier_;
}

}  // namespace pgfan::login
