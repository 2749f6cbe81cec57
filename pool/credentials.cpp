#include "pool/credentials.h"

namespace pgfan::pool {

std::optional<protocol::scram::Keys> Credentials::scram_keys(
    const protocol::scram::Salt& salt) const {
  if (const auto* keys = std::get_if<protocol::scram::Keys>(&secret_)) {
    return keys->salt == salt ? std::optional(*keys) : std::nullopt;
  }
  const auto* password = std::get_if<Password>(&secret_);
  if (password == nullptr) return {};
  const std::lock_guard lock(mutex_);
  if (!derived_ || derived_->salt != salt) {
    derived_ = protocol::scram::Keys::derive(password->text, salt);
  }
  return derived_;
}

}  // namespace pgfan::pool
