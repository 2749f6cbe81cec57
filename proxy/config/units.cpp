#include "proxy/config/units.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <span>
#include <stdexcept>

#include "protocol/socket.h"

namespace pgfan::config {
namespace {

struct Unit {
  std::string_view name;
  int64_t worth;
};

constexpr int64_t kSecond = 1'000'000'000;
// The largest first, and the preferred spelling before the others.
constexpr auto kTimeUnits = std::to_array<Unit>({{"d", kSecond * 86400},
                                                 {"h", kSecond * 3600},
                                                 {"min", kSecond * 60},
                                                 {"m", kSecond * 60},
                                                 {"s", kSecond},
                                                 {"ms", kSecond / 1000},
                                                 {"us", kSecond / 1'000'000}});
// As in PostgreSQL, a kB is 1024 bytes.
constexpr auto kSizeUnits = std::to_array<Unit>({{"GiB", 1 << 30},
                                                 {"GB", 1 << 30},
                                                 {"MiB", 1 << 20},
                                                 {"MB", 1 << 20},
                                                 {"KiB", 1 << 10},
                                                 {"kB", 1 << 10},
                                                 {"KB", 1 << 10},
                                                 {"B", 1}});

template <typename Number>
bool parse_number(std::string_view text, Number& number) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end();
}

// Empty unless `text` is a decimal number and one of the units.
std::optional<int64_t> parse_amount(std::string_view text, std::span<const Unit> units) {
  text = trim(text);
  const size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  const std::string_view name = trim(text.substr(digits));
  const auto unit = std::ranges::find(units, name, &Unit::name);
  double number = 0;
  if (unit == units.end() || !parse_number(text.substr(0, digits), number)) return {};
  // Far above any key's range, so that the range check reports it.
  constexpr double kCeiling = 1e18;
  return std::llround(std::min(number * static_cast<double>(unit->worth), kCeiling));
}

std::string format_amount(int64_t amount, std::span<const Unit> units) {
  const auto whole =
      std::ranges::find_if(units, [&](Unit unit) { return amount % unit.worth == 0; });
  const Unit unit = whole == units.end() ? units.back() : *whole;
  return fmt::format("{}{}", amount / unit.worth, unit.name);
}

}  // namespace

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

Duration parse_duration(std::string_view text) {
  if (const auto amount = parse_amount(text, kTimeUnits)) return std::chrono::nanoseconds(*amount);
  throw std::runtime_error(
      R"(must be a number and a unit (us, ms, s, min, h or d), such as "50ms")");
}

std::string format_duration(Duration value) {
  if (value == Duration::zero()) return "0ms";
  return format_amount(std::chrono::nanoseconds(value).count(), kTimeUnits);
}

size_t parse_size(std::string_view text) {
  if (const auto amount = parse_amount(text, kSizeUnits)) return static_cast<size_t>(*amount);
  throw std::runtime_error(R"(must be a number and a unit (B, KiB, MiB or GiB), such as "16MiB")");
}

std::string format_size(size_t value) {
  if (value == 0) return "0B";
  return format_amount(static_cast<int64_t>(value), kSizeUnits);
}

Endpoint parse_endpoint(std::string_view text, const std::filesystem::path& folder) {
  constexpr auto kForms =
      R"(must be "host:port", such as "127.0.0.1:6432" or "[::1]:6432", or a Unix socket's path)";
  if (contains(text, "://")) throw std::runtime_error(kForms);
  if (contains(text, "/")) {
    std::string path = std::filesystem::absolute(folder / text).lexically_normal();
    if (!protocol::Address::unix_path(path)) {
      throw std::runtime_error("is too long for the path of a Unix socket");
    }
    return {std::move(path), std::nullopt};
  }

  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) throw std::runtime_error(kForms);
  std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  if (host.empty() || host.find_first_of(bracketed ? "[], =@" : "[], =@:") != std::string::npos) {
    throw std::runtime_error(kForms);
  }
  uint16_t port = 0;
  if (!parse_number(text.substr(colon + 1), port)) {
    throw std::runtime_error("must end in a port number, at most 65535");
  }
  return {std::string(host), port};
}

}  // namespace pgfan::config
