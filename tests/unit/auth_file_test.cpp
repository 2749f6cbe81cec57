#include "proxy/login/auth_file.h"

#include <doctest/doctest.h>

#include "proxy/login/account.h"

namespace pgfan::login {
namespace {

TEST_CASE("an auth file reads the same with any line ending") {
  for (const std::string end : {"\n", "\r\n", "\r"}) {
    const auto entries = parse_auth_file(
        "; roles" + end + R"("ann" "a ""b""" "")" + end + end + "\t\"o\"\"neil\"\t\"\"", "users");
    REQUIRE(entries.size() == 2);
    CHECK(entries[0].role == "ann");
    CHECK(entries[0].secret == "a \"b\"");
    CHECK(entries[1].role == "o\"neil");
    CHECK(entries[1].secret.empty());
    CHECK(entries[1].line == 4);
  }
}

TEST_CASE("a bad line of an auth file is named but not quoted") {
  for (const std::string line : {"ann hunter", R"("ann" hunter)", R"("ann" "hunter)", R"("ann")",
                                 R"("ann" "hunter"2")", R"("ann","hunter")", R"("" "hunter")"}) {
    CAPTURE(line);
    std::string fault;
    try {
      parse_auth_file("\"bob\" \"x\"\n" + line, "users");
    } catch (const std::runtime_error& error) {
      fault = error.what();
    }
    CHECK(fault.starts_with("users:2: "));
    CHECK(fault.find("hunter") == std::string::npos);
  }
}

TEST_CASE("a secret is told from a password by its form") {
  const std::string hash = "md5" + std::string(32, 'a');
  CHECK(Account::from_secret(hash, {})->md5_hash() == hash);
  CHECK(Account::from_secret(hash + "a", {})->md5_hash().empty());
  CHECK_FALSE(Account::from_secret("", {}));
  CHECK_FALSE(Account::from_secret("SCRAM-SHA-256$4096:cut", {}));
}

}  // namespace
}  // namespace pgfan::login
