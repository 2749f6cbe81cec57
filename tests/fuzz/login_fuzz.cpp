// Feeds everything that reads a peer's bytes before that peer has logged in.
#include <cstdint>
#include <cstdlib>

#include "pool/prover.h"
#include "protocol/crypto.h"
#include "protocol/startup.h"
#include "protocol/wire.h"
#include "proxy/login/auth_file.h"
#include "proxy/login/challenge.h"
#include "proxy/login/startup.h"

namespace pgfan {
namespace {

// Each message has a length of one byte in front.
std::string_view next_message(protocol::Reader& input) {
  const size_t size = static_cast<unsigned char>(input.byte());
  return input.bytes(std::min(size, input.left()));
}

void play_client(protocol::Reader input, const std::string& end_point) {
  const protocol::scram::Salt salt{.bytes = "salt", .iterations = 1};
  protocol::Buffer out;
  login::Challenge challenge(login::Account::from_secret("unguessed", salt), salt, end_point, out);
  login::Challenge::Step step;
  while (std::holds_alternative<login::Challenge::Continues>(step)) {
    step = challenge.read(next_message(input), out);
  }
  if (std::holds_alternative<login::Challenge::Proved>(step)) std::abort();
}

void play_server(protocol::Reader input) {
  pool::Prover prover("app", std::make_shared<pool::Credentials>(pool::Credentials::Password{"x"}),
                      {.is_private = true,
                       .end_point = "ours",
                       .binding = pool::Upstream::ChannelBinding::require});
  protocol::Buffer out;
  while (!prover.answer(next_message(input), out)) {
    if (prover.is_accepted()) std::abort();
  }
}

}  // namespace
}  // namespace pgfan

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace pgfan;
  const std::string_view bytes = protocol::as_view(data, size);
  login::Startup::decode(protocol::kVersion30, bytes);
  protocol::scram::Verifier::parse(bytes);
  play_client(protocol::Reader(bytes), size % 2 == 0 ? "" : "ours");
  play_server(protocol::Reader(bytes));
  try {
    login::parse_auth_file(bytes, "users");
  } catch (const std::runtime_error& error) {
    if (!std::string_view(error.what()).starts_with("users:")) std::abort();
  }
  return 0;
}
