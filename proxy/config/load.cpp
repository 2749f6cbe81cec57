#include "proxy/config/load.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "pool/text_file.h"
#include "proxy/config/document.h"
#include "proxy/config/settings.h"
#include "proxy/config/units.h"

namespace pgfan::config {
namespace {

// Visits each key that a reload cannot change, with a function from a config to its field.
void for_each_fixed_key(const auto& visit) {
  visit("listen", [](auto& config) -> auto& { return config.listen; });
  visit("threads", [](auto& config) -> auto& { return config.threads; });
  visit("pool.mode", [](auto& config) -> auto& { return config.pool.mode; });
  visit("metrics.listen", [](auto& config) -> auto& { return config.metrics_listen; });
}

bool is_reloadable(std::string_view key) {
  bool fixed = false;
  for_each_fixed_key([&](std::string_view other, auto /*field*/) { fixed |= key == other; });
  return !fixed;
}

std::optional<std::string> variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return {};
  return value;
}

// Runs `step`, and says in any error where its input came from.
template <typename Step>
auto at(std::string_view place, Step step) {
  try {
    return step();
  } catch (const std::runtime_error& error) {
    if (place.empty()) throw;
    throw std::runtime_error(fmt::format("{}: {}", place, error.what()));
  }
}

// The text of the file that an environment variable names. Errors leave the path out, because the
// secret itself is easily put in its place.
std::optional<std::string> secret_from(const char* name) {
  const auto path = variable(name);
  if (!path) return {};
  pool::check_file_name(*path, name);
  const std::string file = fmt::format("the file in {}", name);
  std::string text = pool::read_text_file(*path, file);
  text.erase(text.find_last_not_of("\r\n") + 1);
  if (text.empty()) throw std::runtime_error(file + " is empty");
  if (text.find('\0') != std::string::npos) throw std::runtime_error(file + " is not text");
  return text;
}

std::shared_ptr<const pool::Upstream> upstream_from(const Sources& sources,
                                                    const Document& document, const Draft& draft) {
  const auto parse = [password = secret_from("PGFAN_PASSWORD_FILE")](
                         std::string_view place, std::string_view text,
                         const std::filesystem::path& folder = {}) {
    return at(place, [&] {
      const std::string_view trimmed = trim(text);
      if (trimmed.empty()) throw std::runtime_error("the connection string is empty");
      return std::make_shared<const pool::Upstream>(
          pool::Upstream::parse(trimmed, {.folder = folder, .password = password}));
    });
  };
  if (sources.upstream) return parse("--upstream", *sources.upstream);
  if (const auto text = variable("PGFAN_UPSTREAM")) return parse("PGFAN_UPSTREAM", *text);
  if (const auto text = secret_from("PGFAN_UPSTREAM_FILE")) {
    return parse("PGFAN_UPSTREAM_FILE", *text);
  }
  if (!draft.upstream.empty()) {
    return parse(document.place_of("upstream") + ": upstream", draft.upstream, draft.folder);
  }
  throw std::runtime_error(fmt::format(
      "{}no upstream; name the PostgreSQL server with --upstream postgres://user@host/database, "
      "with upstream in the config file, or in PGFAN_UPSTREAM",
      sources.file ? document.place_of("upstream") + ": " : ""));
}

void apply_flags(const Sources& sources, Draft& draft) {
  // A path in a flag starts from the working folder, not from the file's.
  const std::filesystem::path folder = std::exchange(draft.folder, {});
  const std::vector<Setting> settings = settings_of(draft);
  const auto apply = [&](std::string_view flag, std::string_view key, const toml::node& value) {
    at(flag, [&] { std::ranges::find(settings, key, &Setting::key)->read(value); });
  };
  toml::array listen;
  for (const std::string& one : sources.listen) listen.push_back(one);
  if (!listen.empty()) apply("--listen", "listen", listen);
  if (sources.metrics_listen) {
    apply("--metrics-listen", "metrics.listen", toml::value(*sources.metrics_listen));
  }
  draft.folder = folder;
}

void check_combinations(const Document& document, const Draft& draft) {
  const auto require = [&](bool holds, std::string_view key, std::string_view cause) {
    if (holds) return;
    throw std::runtime_error(fmt::format("{}: {} {}", document.place_of(key), key, cause));
  };
  const login::Policy::Settings& login = draft.login;
  require(!draft.config.listen.empty(), "listen", "must name at least one address");
  require(login.tls_cert.empty() || !login.tls_key.empty(), "tls.cert", "needs tls.key");
  require(login.tls_key.empty() || !login.tls_cert.empty(), "tls.key", "needs tls.cert");
  require(!login.tls_require || !login.tls_cert.empty(), "tls.require",
          "needs tls.cert and tls.key");
  require(login.auth_query.empty() || login.auth_query.find("$1") != std::string::npos,
          "auth.query", "must take the role's name as $1");
}

std::vector<std::string> hold_back(Config& next, const Config& running) {
  std::vector<std::string> keys;
  for_each_fixed_key([&](std::string_view key, auto field) {
    if (std::exchange(field(next), field(running)) != field(running)) keys.emplace_back(key);
  });
  return keys;
}

std::vector<Entry> listing_of(Draft& draft) {
  std::vector<Entry> listing;
  const auto add = [&](const std::vector<Setting>& settings, const std::vector<Setting>& defaults) {
    for (size_t index = 0; index < settings.size(); ++index) {
      const std::string& key = settings[index].key;
      listing.push_back({key, settings[index].show(), defaults[index].show(), is_reloadable(key)});
    }
  };
  Draft blank;
  add(settings_of(draft), settings_of(blank));

  Rule inherited;
  inherited.fanout = draft.config.fanout;
  for (size_t number = 1; Rule & rule : draft.config.rules) {
    std::vector<Setting> settings = settings_of(rule);
    for (Setting& setting : settings) {
      setting.key.insert(setting.key.rfind('.'), fmt::format("[{}]", number));
    }
    add(settings, settings_of(inherited));
    ++number;
  }
  return listing;
}

}  // namespace

Loaded load(const Sources& sources, const Config* running) {
  const Document document = sources.file ? Document(*sources.file) : Document();
  Draft draft;
  Config& config = draft.config;
  document.read_into(draft);
  apply_flags(sources, draft);
  check_combinations(document, draft);

  config.upstream = draft.login.upstream = upstream_from(sources, document, draft);
  config.login = at(sources.file.value_or(""), [&] {
    return std::make_shared<const login::Policy>(
        draft.login, running == nullptr ? nullptr : running->login.get());
  });

  Loaded loaded;
  if (running != nullptr) loaded.held_back = hold_back(config, *running);
  config.listing = listing_of(draft);
  loaded.config = std::make_shared<const Config>(std::move(config));
  return loaded;
}

}  // namespace pgfan::config
