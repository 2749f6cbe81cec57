#include "proxy/login/auth_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <stdexcept>

#include "pool/text_file.h"

namespace pgfan::login {
namespace {

// False if there were none.
bool skip_blanks(std::string_view& line) {
  const size_t count = std::min(line.find_first_not_of(" \t"), line.size());
  line.remove_prefix(count);
  return count > 0;
}

// Takes a quoted field and the blanks behind it.
std::optional<std::string> take_field(std::string_view& line) {
  if (!line.starts_with('"')) return {};
  std::string field;
  while (true) {
    const size_t close = line.find('"', 1);
    if (close == std::string_view::npos) return {};
    field.append(line.substr(1, close - 1));
    line.remove_prefix(close + 1);
    if (!line.starts_with('"')) break;
    field += '"';
  }
  if (!skip_blanks(line) && !line.empty()) return {};
  return field;
}

}  // namespace

std::vector<AuthEntry> parse_auth_file(std::string_view text, std::string_view path) {
  std::vector<AuthEntry> entries;
  size_t number = 0;
  const auto fault = [&](std::string_view cause) {
    return std::runtime_error(fmt::format("{}:{}: {}", path, number, cause));
  };
  for (std::string_view line : pool::split_lines(text)) {
    ++number;
    if (line.find('\0') != std::string_view::npos) {
      throw fault("the line holds a zero byte; save the file as UTF-8");
    }
    skip_blanks(line);
    if (line.empty() || line.starts_with(';') || line.starts_with('#')) continue;
    auto role = take_field(line);
    auto secret = role ? take_field(line) : std::nullopt;
    if (!secret) {
      throw fault(R"(expected "role" "password", with a space between and any " inside doubled)");
    }
    if (role->empty()) throw fault("the role's name is empty");
    entries.push_back({.role = std::move(*role), .secret = std::move(*secret), .line = number});
  }
  return entries;
}

}  // namespace pgfan::login
