#include "protocol/scram.h"

#include <absl/strings/escaping.h>
#include <doctest/doctest.h>

#include "protocol/crypto.h"

namespace pgfan::protocol::scram {
namespace {

using Binding = Client::Binding;
using Fault = Server::Fault;

// The example exchange of RFC 7677, for user "user" with password "pencil".
const std::string kClientNonce = "rOprNGfwEbeRWgbNEkqO";
const std::string kServerNonce = "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
const std::string kClientFirst = "n,,n=user,r=" + kClientNonce;
const std::string kServerFirst =
    "r=" + kClientNonce + kServerNonce + ",s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096";
const std::string kClientFinal =
    "c=biws,r=" + kClientNonce + kServerNonce + ",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=";
const std::string kServerFinal = "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=";

Keys quick_keys(std::string_view password) {
  return Keys::derive(password, {.bytes = "salt", .iterations = 2});
}

Fault exchange(Client client, std::string_view mechanism, Server server,
               std::string_view password = "right") {
  const Verifier verifier = quick_keys("right").verifier();
  const Fault fault = server.read_client_first(mechanism, client.first_message());
  if (fault != Fault::none) return fault;
  REQUIRE(client.read_server_first(server.first_message(verifier.salt)).has_value());
  return server.read_client_final(client.final_message(quick_keys(password)), verifier);
}

TEST_CASE("both sides of SCRAM reproduce the RFC's example") {
  Client client(Binding::unsupported, "", kClientNonce, "user");
  CHECK(client.first_message() == kClientFirst);
  const auto salt = client.read_server_first(kServerFirst);
  REQUIRE(salt.has_value());
  const Keys keys = Keys::derive("pencil", *salt);
  CHECK(client.final_message(keys) == kClientFinal);
  CHECK(client.accepts_server_final(kServerFinal));
  CHECK_FALSE(client.accepts_server_final("v=7" + kServerFinal.substr(3)));
  CHECK_FALSE(client.accepts_server_final(""));

  Server server("", kServerNonce);
  CHECK(server.read_client_first(kMechanism, kClientFirst) == Fault::none);
  CHECK(server.first_message(*salt) == kServerFirst);
  CHECK(server.read_client_final(kClientFinal, keys.verifier()) == Fault::none);
  CHECK(server.final_message() == kServerFinal);
  CHECK(server.client_key() == keys.client_key);
}

TEST_CASE("SCRAM refuses a wrong password, another channel and a downgrade") {
  CHECK(exchange({Binding::used, "ours"}, kMechanismPlus, Server("ours")) == Fault::none);
  CHECK(exchange({Binding::unsupported, ""}, kMechanism, Server("ours")) == Fault::none);
  CHECK(exchange({Binding::not_offered, ""}, kMechanism, Server("")) == Fault::none);
  CHECK(exchange({Binding::unsupported, ""}, kMechanism, Server(""), "wrong") ==
        Fault::wrong_proof);
  CHECK(exchange({Binding::used, "theirs"}, kMechanismPlus, Server("ours")) ==
        Fault::binding_mismatch);
  CHECK(exchange({Binding::not_offered, ""}, kMechanism, Server("ours")) ==
        Fault::binding_mismatch);
  CHECK(exchange({Binding::used, ""}, kMechanismPlus, Server("")) == Fault::malformed);
  CHECK(exchange({Binding::unsupported, ""}, kMechanismPlus, Server("ours")) == Fault::malformed);
}

TEST_CASE("no truncated SCRAM message is accepted") {
  const Salt salt = *Client(Binding::unsupported, "", kClientNonce).read_server_first(kServerFirst);
  const Verifier verifier = Keys::derive("pencil", salt).verifier();
  // The last byte is only padding.
  for (size_t size = 0; size + 1 < kClientFinal.size(); ++size) {
    Server server("", kServerNonce);
    server.read_client_first(kMechanism, kClientFirst);
    server.first_message(salt);
    CHECK(server.read_client_final(kClientFinal.substr(0, size), verifier) != Fault::none);
  }
  for (const char* first : {"", "n,,", "n,,n=", "n,,n=,r=", "n,a=admin,n=,r=x", "n,,m=x,n=,r=x"}) {
    CHECK(Server("").read_client_first(kMechanism, first) == Fault::malformed);
  }
  for (const char* first : {"", "r=other,s=c2FsdA==,i=1", "r=ab,s=c2FsdA==,i=1", "r=abc,s=,i=1",
                            "r=abc,s=c2FsdA==,i=0", "r=abc,s=c2FsdA==,i=-1", "r=abc,s=c2FsdA==",
                            "r=abc,s=c2FsdA==,i=1x", "r=abc,s=c2FsdA==,i=99999999999"}) {
    CHECK_FALSE(Client(Binding::unsupported, "", "ab").read_server_first(first).has_value());
  }
}

TEST_CASE("passwords are normalised, or used as they are where SASLprep forbids them") {
  CHECK(quick_keys("I\u00ADX") == quick_keys("IX"));
  CHECK(quick_keys("\u2168") == quick_keys("IX"));
  CHECK(quick_keys("a\u00A0b") == quick_keys("a b"));
  CHECK(quick_keys("e\u0301") == quick_keys("\u00E9"));
  for (const char* raw : {"\xFF\xFE", "\u2168\x07", "\u00AD", "\u2168\U0001F600"}) {
    CHECK(quick_keys(raw).client_key ==
          hmac_sha256(as_view(pbkdf2_sha256(raw, "salt", 2)), "Client Key"));
  }
}

TEST_CASE("a verifier is read from the form in pg_authid") {
  const Verifier made = quick_keys("right").verifier();
  const std::string text = "SCRAM-SHA-256$2:c2FsdA==$" +
                           absl::Base64Escape(std::string(as_view(made.stored_key))) + ":" +
                           absl::Base64Escape(std::string(as_view(made.server_key)));
  const auto read = Verifier::parse(text);
  REQUIRE(read.has_value());
  CHECK(read->salt == made.salt);
  CHECK(read->stored_key == made.stored_key);
  CHECK(read->server_key == made.server_key);
  CHECK_FALSE(Verifier::parse(text.substr(0, text.size() - 4)).has_value());
}

}  // namespace
}  // namespace pgfan::protocol::scram
