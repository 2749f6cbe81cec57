#include "proxy/server/log.h"

#include <fmt/chrono.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

namespace pgfan::server {
namespace {

constexpr size_t kMaxMessage = 8192;

std::string_view name_of(spdlog::level::level_enum level) {
  if (level <= spdlog::level::debug) return "debug";
  if (level == spdlog::level::info) return "info";
  return level == spdlog::level::warn ? "warn" : "error";
}

// Messages hold names that clients chose, which must not start a line or drive a terminal.
std::string escape_controls(std::string_view text) {
  std::string escaped;
  for (size_t at = 0; at < text.size(); ++at) {
    const auto byte = static_cast<unsigned char>(text[at]);
    const auto next = static_cast<unsigned char>(at + 1 < text.size() ? text[at + 1] : 0);
    if (byte == '\n') {
      escaped += "\\n";
    } else if (byte < 0x20 || byte == 0x7F) {
      escaped += fmt::format("\\x{:02x}", byte);
    } else if (byte == 0xC2 && next >= 0x80 && next < 0xA0) {
      escaped += fmt::format("\\u{:04x}", next);
      ++at;
    } else {
      escaped += text[at];
    }
  }
  return escaped;
}

class LineFormatter final : public spdlog::formatter {
 public:
  explicit LineFormatter(config::LogFormat format) : format_(format) {}

  void format(const spdlog::details::log_msg& event, spdlog::memory_buf_t& out) override {
    const auto since_epoch =
        duration_cast<std::chrono::milliseconds>(event.time.time_since_epoch());
    const std::string time = fmt::format("{:%Y-%m-%dT%H:%M:%S}.{:03}Z", fmt::gmtime(event.time),
                                         since_epoch.count() % 1000);
    const std::string_view message(event.payload.data(),
                                   std::min(event.payload.size(), kMaxMessage));
    if (format_ == config::LogFormat::text) {
      fmt::format_to(std::back_inserter(out), "{} {} {}\n", time, name_of(event.level),
                     escape_controls(message));
      return;
    }
    using nlohmann::json;
    fmt::format_to(std::back_inserter(out), "{{\"time\":\"{}\",\"level\":\"{}\",\"message\":{}}}\n",
                   time, name_of(event.level),
                   json(message).dump(-1, ' ', true, json::error_handler_t::replace));
  }

  [[nodiscard]] std::unique_ptr<spdlog::formatter> clone() const override {
    return std::make_unique<LineFormatter>(format_);
  }

 private:
  config::LogFormat format_;
};

}  // namespace

void open_log() {
  spdlog::set_default_logger(
      std::make_shared<spdlog::logger>("pgfan", std::make_shared<spdlog::sinks::stderr_sink_mt>()));
}

void configure_log(const config::Log& log) {
  constexpr std::array kLevels = {spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                                  spdlog::level::err};
  spdlog::default_logger_raw()->set_formatter(std::make_unique<LineFormatter>(log.format));
  spdlog::default_logger_raw()->set_level(kLevels.at(static_cast<size_t>(log.level)));
}

}  // namespace pgfan::server
