#include "proxy/login/policy.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <stdexcept>

#include "pool/text_file.h"
#include "protocol/crypto.h"
#include "protocol/neighbours.h"
#include "protocol/tls_context.h"
#include "proxy/login/account.h"
#include "proxy/login/auth_file.h"

namespace pgfan::login {
namespace {

// Verifiers derived while loading, at a millisecond or two each. The rest wait for a first login.
constexpr size_t kDerivedAhead = 100;
constexpr uint16_t kIdentPort = 113;

// Whether the server may be going by who pgfan is (peer, cert, ident) and not just by where it is.
bool may_go_by_identity(const pool::Upstream::Route& route) {
  return std::ranges::any_of(route.hosts, &pool::Upstream::Host::is_unix) ||
         (route.tls && route.tls->has_certificate()) || protocol::may_have_tcp_listener(kIdentPort);
}

}  // namespace

Policy::Policy(Settings settings, const Policy* previous)
    : settings_(std::move(settings)),
      salt_key_(previous == nullptr ? protocol::random_bytes(32) : previous->salt_key_) {
  if (!settings_.tls_cert.empty()) {
    tls_ = protocol::TlsContext::for_server(settings_.tls_cert, settings_.tls_key);
  }
  if (!settings_.auth_file.empty()) load_auth_file();
  const pool::Upstream& upstream = *settings_.upstream;
  if (!upstream.password().empty()) {
    const auto account =
        std::make_shared<Account>(upstream.credentials(), salt_for(upstream.user()));
    std::ignore = account->verifier();
    accounts_[upstream.user()] = account;
  }
}

void Policy::load_auth_file() {
  const std::string& path = settings_.auth_file;
  size_t derived = 0;
  for (const AuthEntry& entry : parse_auth_file(pool::read_text_file(path), path)) {
    auto account = Account::from_secret(entry.secret, salt_for(entry.role));
    if (!account && !entry.secret.empty()) {
      throw std::runtime_error(
          fmt::format("{}:{}: the SCRAM verifier is damaged or cut short", path, entry.line));
    }
    const bool is_password = account && account->credentials() && account->md5_hash().empty();
    if (is_password && ++derived <= kDerivedAhead) std::ignore = account->verifier();
    accounts_[entry.role] = std::move(account);
  }
}

bool Policy::is_admin(std::string_view role) const {
  return std::ranges::find(settings_.admins, role) != settings_.admins.end();
}

std::shared_ptr<const Account> Policy::find(std::string_view role) const {
  const auto found = accounts_.find(role);
  return found == accounts_.end() ? nullptr : found->second;
}

protocol::scram::Salt Policy::salt_for(std::string_view role) const {
  const protocol::Digest digest = protocol::hmac_sha256(salt_key_, role);
  return {.bytes = std::string(protocol::as_view(digest).substr(0, protocol::scram::kSaltSize))};
}

std::string_view Policy::passwordless_obstacle(int socket) const {
  if (!protocol::Address::peer_of(socket).is_local()) {
    return "the upstream has no password, so only clients on this machine may use its role";
  }
  if (may_go_by_identity(settings_.upstream->route()) && protocol::peer_user(socket) != geteuid()) {
    return "the upstream has no password and may be trusting pgfan's OS user or certificate, so "
           "only clients of the same OS user may use its role";
  }
  return {};
}

}  // namespace pgfan::login
