#include "pool/upstream.h"

#include <doctest/doctest.h>

#include <stdexcept>

#include "pool/passfile.h"

namespace pgfan::pool {
namespace {

std::string fault_of(const std::string& text) {
  try {
    Upstream::parse(text);
  } catch (const std::runtime_error& error) {
    return error.what();
  }
  return "";
}

TEST_CASE("both forms of connection string mean the same") {
  const auto url = Upstream::parse("postgres://app:p%40ss@db.test:5433/shop?sslmode=require");
  CHECK(url.user() == "app");
  CHECK(url.password() == "p@ss");
  CHECK(url.description() == "app@db.test:5433/shop");
  CHECK(url.route().ssl_mode == Upstream::SslMode::require);
  CHECK(url.route().connect_timeout == std::chrono::seconds(10));

  const std::string keywords = "host=db.test port=5433 user=app dbname=shop sslmode=require ";
  const auto same = Upstream::parse(keywords + "password='p@ss'");
  const auto other = Upstream::parse(keywords + "password=other");
  CHECK(url == same);
  CHECK(*url.credentials() == *same.credentials());
  CHECK_FALSE(url == other);
  CHECK_FALSE(*url.credentials() == *other.credentials());
}

TEST_CASE("lists of hosts, addresses and ports are paired as libpq pairs them") {
  CHECK(Upstream::parse("postgres://u@a:1,[::1]:2,b/d").description() == "u@a:1,[::1]:2,b:5432/d");
  CHECK(Upstream::parse("host=a,b port=7 user=u dbname=d").description() == "u@a:7,b:7/d");
  const auto mixed = Upstream::parse("host=/run/pg,a hostaddr=,127.0.0.1 port=7 user=u");
  CHECK(mixed.route().hosts[0].is_unix());
  CHECK(mixed.route().hosts[0].socket_path() == "/run/pg/.s.PGSQL.7");
  CHECK(mixed.route().hosts[1].address == "127.0.0.1");
}

TEST_CASE("the client's start-up parameters are laid over the upstream's") {
  const auto upstream = Upstream::parse(
      "host=a user=u options='-c x.y=1' application_name=ours client_encoding=LATIN1");
  const protocol::Parameters expected{{"application_name", "theirs"},
                                      {"client_encoding", "LATIN1"},
                                      {"options", "-c x.y=1 -c x.y=2"}};
  CHECK(upstream.startup_for({{"application_name", "theirs"}, {"options", "-c x.y=2"}}) ==
        expected);
}

TEST_CASE("an option that cannot be honoured is an error that names it") {
  for (const std::string option :
       {"replication=true", "service=x", "krbsrvname=x", "gssencmode=require", "sslcompression=1",
        "sslmode=on", "port=0", "port=1,2", "connect_timeout=soon", "hostaddr=name", "sslmod=allow",
        "target_session_attrs=leader", "client_encoding=auto", "channel_binding=yes",
        "sslrootcert=system", "requirepeer=no-such-user", "sslmode=''", "keepalives_count=128",
        "keepalives_idle=-1"}) {
    CAPTURE(option);
    const std::string name = option.substr(0, option.find('='));
    CHECK(fault_of("host=a user=u " + option).find(name) != std::string::npos);
  }
  CHECK(fault_of("postgres://u:p@a/d?pool=5") == "option \"pool\" is not supported");
  CHECK(fault_of("host=a sslrootcert=/no/such.crt").starts_with("/no/such.crt: "));
  CHECK(fault_of("host=a sslrootcert=system sslmode=verify-full sslcrldir=/no/such")
            .starts_with("/no/such: "));
}

TEST_CASE("no error quotes any part of a password") {
  for (const std::string text :
       {"postgres://u:hunter%zz@a/d", "postgres://u:hunter/hunter@a/d", "postgres://u:1/hunter@a/d",
        "postgres://u:x@hunter@a/d", "postgres://u:x@hunter/hunter@a/d", "postgres://u:hunter@[a/d",
        "postgres://u:x/y?hunter=z@a/d", "postgres://u:hunter", "postgres://u:hunter@a/d?x",
        "postgres://a/d?password=x&hunter=y", "mysql://u:hunter@a/d", "mysql://u:hunter@a/d?x=y",
        "password=x hunter", "password=x hunter=y", "password='hunter"}) {
    CAPTURE(text);
    const std::string fault = fault_of(text);
    CHECK_FALSE(fault.empty());
    CHECK(fault.find("hunter") == std::string::npos);
  }
}

TEST_CASE("the first matching line of a password file counts") {
  const std::string file =
      "#*:*:*:*:comment\r\nother:*:*:*:no\r\ndb:5432:*:app:a\\:b\\\\\r\n"
      "*:*:*:app:later\r\n";
  CHECK(find_in_passfile(file, {"db", "5432", "shop", "app"}) == "a:b\\");
  CHECK(find_in_passfile(file, {"db", "1", "shop", "app"}) == "later");
  CHECK(find_in_passfile(file, {"db", "5432", "shop", "ann"}).empty());
}

}  // namespace
}  // namespace pgfan::pool
