#include "proxy/login/challenge.h"

#include "protocol/crypto.h"
#include "protocol/startup.h"
#include "protocol/wire.h"

namespace pgfan::login {
namespace {

using protocol::Authentication;
using protocol::Error;
namespace scram = protocol::scram;
using Fault = scram::Server::Fault;

void request(protocol::Buffer& out, Authentication kind, std::string_view data) {
  protocol::Writer(out, 'R').u32(static_cast<uint32_t>(kind)).bytes(data);
}

Challenge::Step step_for(Fault fault) {
  if (fault == Fault::wrong_proof) return Challenge::WrongPassword{};
  if (fault == Fault::malformed) return Error::fatal("08P01", "malformed SCRAM message");
  return Error::fatal("28000", "SCRAM channel binding check failed");
}

}  // namespace

Challenge::Challenge(std::shared_ptr<const Account> account, scram::Salt mock_salt,
                     const std::string& end_point, protocol::Buffer& out)
    : account_(std::move(account)), mock_{.salt = std::move(mock_salt)}, scram_(end_point) {
  if (account_ && !account_->md5_hash().empty()) {
    phase_ = Phase::md5;
    md5_salt_ = protocol::random_bytes(4);
    request(out, Authentication::md5, md5_salt_);
    return;
  }
  protocol::Writer writer(out, 'R');
  writer.u32(static_cast<uint32_t>(Authentication::sasl));
  if (!end_point.empty()) writer.cstring(scram::kMechanismPlus);
  writer.cstring(scram::kMechanism).byte('\0');
}

Challenge::Step Challenge::read(std::string_view body, protocol::Buffer& out) {
  if (phase_ == Phase::md5) return read_md5(body);
  return phase_ == Phase::scram_first ? read_scram_first(body, out) : read_scram_final(body, out);
}

Challenge::Step Challenge::read_md5(std::string_view body) const {
  protocol::Reader reader(body);
  const std::string_view answer = reader.cstring();
  if (!reader.finished()) return Error::fatal("08P01", "invalid password packet size");
  const std::string expected = protocol::md5_answer(account_->md5_hash(), md5_salt_);
  if (expected.empty() || !protocol::secrets_equal(answer, expected)) return WrongPassword{};
  return account_->credentials();
}

Challenge::Step Challenge::read_scram_first(std::string_view body, protocol::Buffer& out) {
  protocol::Reader reader(body);
  const std::string_view mechanism = reader.cstring();
  const std::string_view message = reader.bytes(reader.u32());
  const Fault fault =
      reader.finished() ? scram_.read_client_first(mechanism, message) : Fault::malformed;
  if (fault != Fault::none) return step_for(fault);
  request(out, Authentication::sasl_continue,
          scram_.first_message(account_ ? account_->salt() : mock_.salt));
  phase_ = Phase::scram_final;
  return Continues{};
}

Challenge::Step Challenge::read_scram_final(std::string_view body, protocol::Buffer& out) {
  const scram::Verifier& verifier = account_ ? account_->verifier() : mock_;
  const Fault fault = scram_.read_client_final(body, verifier);
  if (fault != Fault::none) return step_for(fault);
  if (!account_) return WrongPassword{};
  request(out, Authentication::sasl_final, scram_.final_message());
  if (account_->credentials()) return account_->credentials();
  return std::make_shared<const pool::Credentials>(scram::Keys{
      .salt = verifier.salt, .client_key = scram_.client_key(), .server_key = verifier.server_key});
}

}  // namespace pgfan::login
