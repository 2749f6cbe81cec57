#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace pgfan::login {

struct AuthEntry {
  std::string role;
  std::string secret;
  size_t line = 0;
};

// Reads PgBouncer's format: "role" "secret" on each line, a quote inside written twice, anything
// after them ignored. Throws std::runtime_error beginning "path:line:", which quotes nothing.
std::vector<AuthEntry> parse_auth_file(std::string_view text, std::string_view path);

}  // namespace pgfan::login
