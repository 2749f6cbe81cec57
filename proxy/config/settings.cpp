#include "proxy/config/settings.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <stdexcept>

#include "pool/text_file.h"
#include "protocol/socket.h"
#include "proxy/config/units.h"

namespace pgfan::config {
namespace {

using std::chrono_literals::operator""ms;
using std::filesystem::path;

constexpr Duration kYear = std::chrono::days(365);
constexpr int kMillion = 1'000'000;

std::string_view kind_of(const toml::node& node) {
  if (node.is_string()) return "a string";
  if (node.is_integer()) return "an integer";
  if (node.is_floating_point()) return "a fraction";
  if (node.is_boolean()) return "a boolean";
  if (node.is_array()) return "a list";
  return node.is_table() ? "a table" : "a date or time";
}

[[noreturn]] void wrong_type(const toml::node& node, std::string_view wanted) {
  throw std::runtime_error(fmt::format("must be {}, not {}", wanted, kind_of(node)));
}

// toml++'s value() and value_or() convert between types, which would hide a mistake.
template <typename T>
T exactly(const toml::node& node, std::string_view wanted) {
  if (std::optional<T> value = node.value_exact<T>()) return *std::move(value);
  wrong_type(node, wanted);
}

std::string text_of(const toml::node& node, std::string_view wanted = "a string in quotes") {
  auto text = exactly<std::string>(node, wanted);
  if (text.find('\0') != std::string::npos) throw std::runtime_error("must not hold a zero byte");
  return text;
}

std::vector<std::string> texts_of(const toml::node& node, std::string_view wanted) {
  if (!node.is_array()) wrong_type(node, wanted);
  std::vector<std::string> texts;
  for (const toml::node& item : *node.as_array()) {
    texts.push_back(text_of(item, "a list whose every item is a string"));
    if (texts.back().empty()) throw std::runtime_error("must not list an empty string");
  }
  return texts;
}

template <typename T, typename Format>
T within(T value, T least, T most, Format format) {
  if (value >= least && value <= most) return value;
  throw std::runtime_error(fmt::format("must be from {} to {}", format(least), format(most)));
}

constexpr auto kPlain = [](auto number) { return fmt::format("{}", number); };

Setting flag(std::string key, bool& field) {
  return {std::move(key),
          [&](const toml::node& node) { field = exactly<bool>(node, "true or false"); },
          [&] { return std::string(field ? "true" : "false"); }};
}

// `Field` is an int or an optional one.
template <typename Field>
Setting count(std::string key, Field& field, int64_t least, int64_t most) {
  return {std::move(key),
          [&field, least, most](const toml::node& node) {
            field =
                static_cast<int>(within(exactly<int64_t>(node, "an integer"), least, most, kPlain));
          },
          [&] {
            const std::optional<int> value = field;
            return value ? kPlain(*value) : "";
          }};
}

Setting share(std::string key, double& field) {
  return {std::move(key),
          [&](const toml::node& node) {
            if (!node.is_number()) wrong_type(node, "a number, such as 0.75");
            field = within(node.value_or(-1.0), 0.01, 1.0, kPlain);
          },
          [&] { return kPlain(field); }};
}

Setting duration(std::string key, Duration& field, Duration least) {
  return {std::move(key),
          [&field, least](const toml::node& node) {
            const std::string text = text_of(node, R"(a string with a unit, such as "50ms")");
            field = within(parse_duration(text), least, kYear, format_duration);
          },
          [&] { return format_duration(field); }};
}

Setting size(std::string key, size_t& field, size_t least, size_t most) {
  return {std::move(key),
          [&field, least, most](const toml::node& node) {
            const std::string text = text_of(node, R"(a string with a unit, such as "16MiB")");
            field = within(parse_size(text), least, most, format_size);
          },
          [&] { return format_size(field); }};
}

// `Field` is a string or an optional one.
template <typename Field>
Setting text(std::string key, Field& field) {
  return {std::move(key), [&](const toml::node& node) { field = text_of(node); },
          [&] { return std::optional<std::string>(field).value_or(""); }};
}

Setting file(std::string key, std::string& field, const path& folder) {
  return {
      std::move(key),
      [&](const toml::node& node) {
        const std::string name = text_of(node);
        pool::check_file_name(name);
        field = name.empty() ? name : (folder / name).string();
        if (field.empty() || access(field.c_str(), R_OK) == 0) return;
        const std::string cause = protocol::describe_errno(errno);
        throw std::runtime_error(fmt::format("names {}, which cannot be read: {}", field, cause));
      },
      [&] { return field; }};
}

Setting names(std::string key, std::vector<std::string>& field) {
  return {std::move(key),
          [&](const toml::node& node) { field = texts_of(node, R"(a list, such as ["a", "b"])"); },
          [&] { return fmt::format("{}", fmt::join(field, ", ")); }};
}

// `words` are in the order of the enum.
template <typename Enum>
Setting choice(std::string key, Enum& field, const std::vector<std::string_view>& words) {
  return {std::move(key),
          [&field, words](const toml::node& node) {
            const std::string wanted = fmt::format(R"("{}")", fmt::join(words, R"(" or ")"));
            const auto found = std::ranges::find(words, text_of(node, wanted));
            if (found == words.end()) throw std::runtime_error("must be " + wanted);
            field = static_cast<Enum>(found - words.begin());
          },
          [&field, words] { return std::string(words.at(static_cast<size_t>(field))); }};
}

Setting endpoints(std::string key, std::vector<Endpoint>& field, const path& folder) {
  return {std::move(key),
          [&](const toml::node& node) {
            const auto texts = node.is_string()
                                   ? std::vector{text_of(node)}
                                   : texts_of(node, R"("host:port" or a list of such strings)");
            field.clear();
            for (const std::string& one : texts) {
              if (one.empty()) continue;
              Endpoint endpoint = parse_endpoint(one, folder);
              if (endpoint.port != 0 && std::ranges::count(field, endpoint) > 0) {
                throw std::runtime_error("names one address twice");
              }
              field.push_back(std::move(endpoint));
            }
          },
          [&] {
            std::string all;
            for (const Endpoint& one : field) all += (all.empty() ? "" : ", ") + one.text();
            return all;
          }};
}

void add_fanout(std::vector<Setting>& settings, const std::string& prefix, Fanout& fanout) {
  constexpr size_t kMostBuffer = size_t{64} << 30U;
  settings.insert(settings.end(),
                  {count(prefix + "max_per_client", fanout.max_per_client, 1, 256),
                   duration(prefix + "min_gain", fanout.min_gain, 0ms),
                   size(prefix + "buffer_per_client", fanout.buffer_per_client, 0, kMostBuffer),
                   flag(prefix + "read_ahead", fanout.read_ahead),
                   duration(prefix + "read_ahead_gap", fanout.read_ahead_gap, 1ms),
                   duration(prefix + "read_ahead_max_age", fanout.read_ahead_max_age, 1ms),
                   flag(prefix + "group_commit", fanout.group_commit)});
}

}  // namespace

std::vector<Setting> settings_of(Draft& draft) {
  Config& config = draft.config;
  login::Policy::Settings& login = draft.login;
  std::vector<Setting> settings = {
      {"upstream", [&](const toml::node& node) { draft.upstream = text_of(node); },
       [&] { return config.upstream ? config.upstream->description() : ""; }},
      endpoints("listen", config.listen, draft.folder),
      count("threads", config.threads, 1, 256),
      duration("shutdown_timeout", config.shutdown_timeout, 0ms),
  };
  add_fanout(settings, "fanout.", config.fanout);
  settings.insert(
      settings.end(),
      {names("fanout.safe_functions", config.safe_functions),
       choice("pool.mode", config.pool.mode, {"session", "transaction"}),
       count("pool.max_connections", config.pool.max_connections, 1, kMillion),
       count("pool.max_helpers", config.pool.max_helpers, 0, kMillion),
       count("pool.max_clients", config.pool.max_clients, 1, kMillion),
       share("pool.slow_share", config.pool.slow_share),
       duration("pool.wait_timeout", config.pool.wait_timeout, 1ms),
       duration("pool.idle_timeout", config.pool.idle_timeout, 1ms),
       duration("pool.max_lifetime", config.pool.max_lifetime, 1ms),
       file("auth.file", login.auth_file, draft.folder), text("auth.query", login.auth_query),
       names("auth.admins", login.admins), duration("auth.login_timeout", login.login_timeout, 1ms),
       file("tls.cert", login.tls_cert, draft.folder), file("tls.key", login.tls_key, draft.folder),
       flag("tls.require", login.tls_require),
       endpoints("metrics.listen", config.metrics_listen, draft.folder),
       choice("log.format", config.log.format, {"text", "json"}),
       choice("log.level", config.log.level, {"debug", "info", "warn", "error"})});
  return settings;
}

std::vector<Setting> settings_of(Rule& rule) {
  std::vector<Setting> settings = {text("fanout.rules.user", rule.user),
                                   text("fanout.rules.database", rule.database),
                                   text("fanout.rules.application_name", rule.application_name)};
  add_fanout(settings, "fanout.rules.", rule.fanout);
  return settings;
}

}  // namespace pgfan::config
