#include "pool/prover.h"

#include <fmt/core.h>

#include "protocol/crypto.h"
#include "protocol/startup.h"
#include "protocol/wire.h"

namespace pgfan::pool {
namespace {

using protocol::Authentication;
using protocol::Error;
namespace scram = protocol::scram;

// Deriving the keys holds up the loop: this many take a few tenths of a second.
constexpr uint32_t kMaxIterations = 1'000'000;

Error refusal(std::string_view message) {
  return Error::fatal("28000", message);
}

Error violation(std::string_view message) {
  return Error::fatal("08P01", message);
}

Error unbound() {
  return refusal("channel_binding=require, but the server's login has no channel binding");
}

}  // namespace

Prover::Prover(std::string role, std::shared_ptr<const Credentials> credentials, Channel channel)
    : role_(std::move(role)), credentials_(std::move(credentials)), channel_(std::move(channel)) {}

std::optional<Error> Prover::answer(std::string_view body, protocol::Buffer& out) {
  protocol::Reader reader(body);
  const auto request = static_cast<Authentication>(reader.u32());
  if (!reader.ok()) return violation("the server sent a malformed authentication request");

  if (phase_ == Phase::unasked) {
    if (request == Authentication::sasl) return begin_scram(reader.rest(), out);
    if (channel_.binding == Upstream::ChannelBinding::require) return unbound();
    if (request == Authentication::cleartext) return send_cleartext(out);
    if (request == Authentication::md5) return send_md5(reader.rest(), out);
    if (request != Authentication::ok) {
      return refusal("the server asks for a kind of login that pgfan does not support")
          .with_hint("pgfan supports SCRAM-SHA-256, md5, passwords and client certificates.");
    }
  } else if (phase_ == Phase::scram_begun && request == Authentication::sasl_continue) {
    return prove_scram(reader.rest(), out);
  } else if (phase_ == Phase::scram_proved && request == Authentication::sasl_final) {
    if (!scram_->accepts_server_final(reader.rest())) {
      return refusal("the server could not prove that it knows the password");
    }
    phase_ = Phase::answered;
    return {};
  } else if (phase_ != Phase::answered || request != Authentication::ok) {
    return violation("the server sent an authentication message out of turn");
  }
  phase_ = Phase::accepted;
  return {};
}

Prover::Fault Prover::send_cleartext(protocol::Buffer& out) {
  const auto* password = std::get_if<Credentials::Password>(&credentials_->secret());
  if (password == nullptr) return unfit_secret("cleartext");
  if (!channel_.is_private) {
    return refusal("the server asks for a cleartext password over a network without TLS")
        .with_hint("Set sslmode=require in the upstream, or use scram-sha-256 in pg_hba.conf.");
  }
  protocol::Writer(out, 'p').cstring(password->text);
  phase_ = Phase::answered;
  return {};
}

Prover::Fault Prover::send_md5(std::string_view salt, protocol::Buffer& out) {
  if (salt.size() != 4) return violation("the server sent a malformed md5 request");
  std::string hash;
  if (const auto* password = std::get_if<Credentials::Password>(&credentials_->secret())) {
    hash = protocol::md5_hash(password->text, role_);
  } else if (const auto* stored = std::get_if<Credentials::Md5Hash>(&credentials_->secret())) {
    hash = stored->text;
  } else {
    return unfit_secret("md5");
  }
  const std::string answer = protocol::md5_answer(hash, salt);
  if (answer.empty()) return refusal("the server asks for md5, which OpenSSL forbids here");
  protocol::Writer(out, 'p').cstring(answer);
  phase_ = Phase::answered;
  return {};
}

Prover::Fault Prover::begin_scram(std::string_view mechanisms, protocol::Buffer& out) {
  if (credentials_->is_passwordless() ||
      std::holds_alternative<Credentials::Md5Hash>(credentials_->secret())) {
    return unfit_secret("SCRAM");
  }
  using Binding = scram::Client::Binding;
  const bool can_bind =
      !channel_.end_point.empty() && channel_.binding != Upstream::ChannelBinding::disable;
  std::optional<Binding> binding;
  protocol::Reader reader(mechanisms);
  for (auto name = reader.cstring(); !name.empty(); name = reader.cstring()) {
    if (name == scram::kMechanismPlus && can_bind) binding = Binding::used;
    if (name == scram::kMechanism && !binding) {
      binding = can_bind ? Binding::not_offered : Binding::unsupported;
    }
  }
  if (!binding) return refusal("the server offers no SASL mechanism that pgfan supports");
  const bool bound = binding == Binding::used;
  if (!bound && channel_.binding == Upstream::ChannelBinding::require) return unbound();

  const std::string first = scram_.emplace(*binding, channel_.end_point).first_message();
  protocol::Writer(out, 'p')
      .cstring(bound ? scram::kMechanismPlus : scram::kMechanism)
      .u32(first.size())
      .bytes(first);
  phase_ = Phase::scram_begun;
  return {};
}

Prover::Fault Prover::prove_scram(std::string_view server_first, protocol::Buffer& out) {
  const auto salt = scram_->read_server_first(server_first);
  if (!salt) return violation("the server sent a malformed SCRAM message");
  if (salt->iterations > kMaxIterations) {
    return refusal(fmt::format("the server asks for {} SCRAM iterations, and the limit is {}",
                               salt->iterations, kMaxIterations));
  }
  const auto keys = credentials_->scram_keys(*salt);
  if (!keys) {
    return Error::fatal("28P01", fmt::format("pgfan's SCRAM verifier for user \"{}\" is not the "
                                             "one that the server holds",
                                             role_))
        .with_hint("Copy it from pg_authid. Setting the same password again changes it too.");
  }
  protocol::Writer(out, 'p').bytes(scram_->final_message(*keys));
  phase_ = Phase::scram_proved;
  return {};
}

Error Prover::unfit_secret(std::string_view method) const {
  if (credentials_->is_passwordless()) {
    return Error::fatal("28P01", fmt::format("the server asks for a password for user \"{}\", but "
                                             "pgfan's upstream has none",
                                             role_))
        .with_hint("Put the password in the upstream connection string, or in PGPASSWORD.");
  }
  return Error::fatal("28P01", fmt::format("the server asks for a {} password for user \"{}\", but "
                                           "pgfan holds another kind of hash",
                                           method, role_))
      .with_hint("Give pgfan the plain password, or the secret that is in pg_authid.");
}

}  // namespace pgfan::pool
