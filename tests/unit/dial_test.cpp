#include "pool/dial.h"

#include <doctest/doctest.h>
#include <libpq-fe.h>

#include <cstdlib>

#include "pool/cancel.h"
#include "pool/prover.h"

namespace pgfan::pool {
namespace {

const char* dsn() {
  return std::getenv("PGFAN_TEST_DSN");
}

// A role of its own, and a superuser's direct connection as the judge.
struct Server {
  protocol::Loop loop;
  std::unique_ptr<PGconn, void (*)(PGconn*)> direct{PQconnectdb(dsn()), PQfinish};

  Server() {
    ask("set client_min_messages = error; drop role if exists dialler;"
        "create role dialler login password 'ca\u0301fe\u2168' connection limit 5");
  }

  std::string ask(const std::string& sql) const {
    const std::unique_ptr<PGresult, void (*)(PGresult*)> result(PQexec(direct.get(), sql.c_str()),
                                                                PQclear);
    REQUIRE(std::string(PQresultErrorMessage(result.get())).empty());
    return PQntuples(result.get()) == 0 ? "" : PQgetvalue(result.get(), 0, 0);
  }

  Dial::Result dial(Credentials::Secret secret, const std::string& more = "") {
    const auto upstream = std::make_shared<Upstream>(Upstream::parse(dsn() + (" " + more)));
    Dial::Result result;
    std::unique_ptr<Dial> dial;
    dial = std::make_unique<Dial>(
        loop, upstream,
        protocol::Parameters{{"user", "dialler"}, {"database", upstream->database()}},
        std::make_shared<Credentials>(std::move(secret)), [&](Dial::Result outcome) {
          dial.reset();
          result = std::move(outcome);
          loop.stop();
        });
    loop.run();
    return result;
  }
};

const Credentials::Password kPassword{"c\u00E1feIX"};

std::string sqlstate_of(const Dial::Result& result) {
  const auto* error = std::get_if<protocol::Error>(&result);
  return error == nullptr ? "" : std::string(error->sqlstate());
}

TEST_CASE("a cleartext password is sent only over a private channel") {
  for (const bool is_private : {false, true}) {
    Prover prover("app", std::make_shared<Credentials>(kPassword), {.is_private = is_private});
    protocol::Buffer out;
    CHECK(prover.answer({"\0\0\0\3", 4}, out).has_value() == !is_private);
    CHECK(out.empty() == !is_private);
  }
}

TEST_CASE_FIXTURE(Server, "a dial learns the server's facts" * doctest::skip(dsn() == nullptr)) {
  const auto result =
      dial(kPassword, "host=localhost options='-c search_path=none -c TimeZone=UTC'");
  REQUIRE(sqlstate_of(result) == "");
  const auto& opened = std::get<Opened>(result);
  CHECK(opened.reported.at("TimeZone") == "UTC");
  CHECK(ask("select state from pg_stat_activity where pid = " + std::to_string(opened.pid)) ==
        "idle");
  CHECK(opened.server.start_time == ask("select extract(epoch from pg_postmaster_start_time())"));
  CHECK(opened.server.free_for_role == 4);
  CHECK(opened.server.is_standby == false);
  CHECK(opened.server.round_trip.count() > 0);

  bool delivered = false;
  send_cancel(loop, opened.cancel_target, [&](bool outcome) {
    delivered = outcome;
    loop.stop();
  });
  loop.run();
  CHECK(delivered);
  // The loop's end must free one that is still under way.
  send_cancel(loop, opened.cancel_target, [](bool) {});
}

TEST_CASE_FIXTURE(Server, "a dial needs a fitting secret" * doctest::skip(dsn() == nullptr)) {
  const auto verifier = protocol::scram::Verifier::parse(
      ask("select rolpassword from pg_authid where rolname = 'dialler'"));
  REQUIRE(verifier.has_value());
  using protocol::scram::Keys;
  CHECK(sqlstate_of(dial(Keys::derive(kPassword.text, verifier->salt))) == "");
  CHECK(sqlstate_of(dial(Keys::derive(kPassword.text, {.bytes = "other"}))) == "28P01");
  CHECK(sqlstate_of(dial(Credentials::Password{"wrong"})) == "28P01");
  CHECK(sqlstate_of(dial(Credentials::None{})) == "28P01");
  CHECK(sqlstate_of(dial(kPassword, "dbname=missing")) == "3D000");
  CHECK(sqlstate_of(dial(kPassword, "target_session_attrs=standby")) == "08006");
  CHECK(sqlstate_of(dial(kPassword, "target_session_attrs=prefer-standby")) == "");
}

}  // namespace
}  // namespace pgfan::pool
