#include "pool/upstream.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <limits>
#include <stdexcept>

#include "pool/passfile.h"
#include "pool/text_file.h"
#include "protocol/crypto.h"
#include "protocol/tls_context.h"

namespace pgfan::pool {
namespace {

using Options = protocol::Parameters;
using SslMode = Upstream::SslMode;

constexpr const char* kSocketDirectory = "/var/run/postgresql";
constexpr int kDefaultPort = 5432;
constexpr int kDefaultConnectSeconds = 10;

// No error here quotes a value, which could be a stray part of the password.
[[noreturn]] void reject(const std::string& cause) {
  throw std::runtime_error(cause);
}

std::string text_of(const Options& options, std::string_view name,
                    const std::string& fallback = "") {
  const auto found = options.find(name);
  return found == options.end() ? fallback : found->second;
}

int number_of(const Options& options, std::string_view name, int fallback,
              int most = std::numeric_limits<int>::max()) {
  int number = 0;
  if (!absl::SimpleAtoi(text_of(options, name, std::to_string(fallback)), &number) || number < 0 ||
      number > most) {
    reject(fmt::format("{} must be a whole number from 0 to {}", name, most));
  }
  return number;
}

// `names` are in the order of the enum's values.
template <typename Enum>
Enum choice_of(const Options& options, std::string_view name, Enum fallback,
               std::initializer_list<std::string_view> names) {
  if (!options.contains(name)) return fallback;
  const auto* found = std::ranges::find(names, text_of(options, name));
  if (found == names.end()) reject(fmt::format("{} must be {}", name, fmt::join(names, ", or ")));
  return static_cast<Enum>(found - names.begin());
}

std::vector<std::string> list_of(const Options& options, std::string_view name) {
  if (!options.contains(name)) return {};
  return absl::StrSplit(text_of(options, name), ',');
}

// The named file, or else libpq's default under the home directory if it is there.
std::string file_of(const Options& options, std::string_view name, std::string_view in_home) {
  if (options.contains(name)) return text_of(options, name);
  const char* home = std::getenv("HOME");
  const std::string path = home == nullptr ? "" : fmt::format("{}/{}", home, in_home);
  return access(path.c_str(), F_OK) == 0 ? path : "";
}

void check_host(const Upstream::Host& host) {
  if (!host.address.empty() && !protocol::Address::numeric(host.address, host.port)) {
    reject("hostaddr must be a numeric IP address");
  }
  if (host.is_unix() && !protocol::Address::unix_path(host.socket_path())) {
    reject("the path of the Unix socket is too long");
  }
  if (!host.is_unix() && host.name.find_first_of("@ \t\r\n") != std::string::npos) {
    reject("a host name holds @ or white space");
  }
}

std::vector<Upstream::Host> hosts_of(const Options& options) {
  std::vector<std::string> names = list_of(options, "host");
  std::vector<std::string> addresses = list_of(options, "hostaddr");
  std::vector<std::string> ports = list_of(options, "port");
  if (!names.empty() && !addresses.empty() && names.size() != addresses.size()) {
    reject("host and hostaddr must list the same number of entries");
  }
  const size_t count = std::max({names.size(), addresses.size(), size_t{1}});
  if (ports.size() > 1 && ports.size() != count) reject("give one port, or one for each host");
  ports.resize(count, ports.empty() ? "" : std::string(ports.front()));
  names.resize(count);
  addresses.resize(count);

  std::vector<Upstream::Host> hosts;
  for (size_t at = 0; at < count; ++at) {
    int port = kDefaultPort;
    if (!ports[at].empty() && (!absl::SimpleAtoi(ports[at], &port) || port < 1 || port > 65535)) {
      reject("port must be a number from 1 to 65535");
    }
    if (names[at].empty() && addresses[at].empty()) names[at] = kSocketDirectory;
    hosts.push_back({names[at], addresses[at], static_cast<uint16_t>(port)});
    check_host(hosts.back());
  }
  return hosts;
}

protocol::Keepalive keepalive_of(const Options& options) {
  // Linux takes no more.
  constexpr int kMostSeconds = 32767;
  constexpr int kMostProbes = 127;
  const protocol::Keepalive usual;
  return {.enabled = number_of(options, "keepalives", 1) != 0,
          .idle_seconds = number_of(options, "keepalives_idle", usual.idle_seconds, kMostSeconds),
          .interval_seconds =
              number_of(options, "keepalives_interval", usual.interval_seconds, kMostSeconds),
          .count = number_of(options, "keepalives_count", usual.count, kMostProbes),
          .user_timeout_ms = number_of(options, "tcp_user_timeout", usual.user_timeout_ms)};
}

std::optional<uid_t> required_peer_of(const Options& options) {
  if (!options.contains("requirepeer")) return {};
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> strings{};
  getpwnam_r(text_of(options, "requirepeer").c_str(), &entry, strings.data(), strings.size(),
             &found);
  if (found == nullptr) reject("requirepeer names no user of this machine");
  return entry.pw_uid;
}

// So that a reload notices a renewed certificate or a revoked one. Do it before OpenSSL reads the
// files: one that is replaced in between then differs at the next reload.
void add_contents(const protocol::TlsContext::ClientSettings& settings, Options& identity) {
  const auto add = [&](const std::string& path) {
    identity["file " + path] = protocol::as_view(protocol::sha256(read_text_file(path)));
  };
  for (const std::string& path : {settings.roots, settings.revocation_file, settings.cert}) {
    if (!path.empty() && path != "system") add(path);
  }
  const std::string& folder = settings.revocation_directory;
  if (folder.empty()) return;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    if (entry.is_regular_file() && entry.path().extension().string().starts_with(".r")) {
      add(entry.path());
    }
  }
  if (error) reject(fmt::format("{}: cannot be read: {}", folder, error.message()));
}

std::shared_ptr<const protocol::TlsContext> tls_of(const Options& options, SslMode mode,
                                                   Options& identity) {
  protocol::TlsContext::ClientSettings settings{
      .roots = file_of(options, "sslrootcert", ".postgresql/root.crt"),
      .revocation_file = file_of(options, "sslcrl", ".postgresql/root.crl"),
      .revocation_directory = text_of(options, "sslcrldir"),
      .cert = file_of(options, "sslcert", ".postgresql/postgresql.crt"),
      .key = file_of(options, "sslkey", ".postgresql/postgresql.key"),
      .key_password = text_of(options, "sslpassword"),
      .min_version = text_of(options, "ssl_min_protocol_version"),
      .max_version = text_of(options, "ssl_max_protocol_version"),
      .check_host_name = mode == SslMode::verify_full,
      .send_host_name = number_of(options, "sslsni", 1) != 0};
  if (mode >= SslMode::verify_ca && settings.roots.empty()) {
    reject("this sslmode needs sslrootcert: a file of root certificates, or \"system\"");
  }
  if (settings.roots == "system" && mode != SslMode::verify_full) {
    reject("sslrootcert=system needs sslmode=verify-full");
  }
  if (settings.roots.empty() && (options.contains("sslcrl") || options.contains("sslcrldir"))) {
    reject("sslcrl and sslcrldir need sslrootcert");
  }
  if (!settings.cert.empty() && settings.key.empty()) reject("sslcert needs sslkey");
  if (settings.cert.empty() && options.contains("sslkey")) reject("sslkey needs sslcert");
  add_contents(settings, identity);
  return protocol::TlsContext::for_client(settings);
}

Upstream::Route route_of(const Options& options, Options& identity) {
  Upstream::Route route;
  route.hosts = hosts_of(options);
  route.target =
      choice_of(options, "target_session_attrs", route.target,
                {"any", "read-write", "read-only", "primary", "standby", "prefer-standby"});
  route.connect_timeout =
      std::chrono::seconds(number_of(options, "connect_timeout", kDefaultConnectSeconds));
  route.keepalive = keepalive_of(options);
  route.ssl_mode = choice_of(options, "sslmode", route.ssl_mode,
                             {"disable", "allow", "prefer", "require", "verify-ca", "verify-full"});
  route.channel_binding = choice_of(options, "channel_binding", route.channel_binding,
                                    {"disable", "prefer", "require"});
  route.required_peer = required_peer_of(options);
  // These ask for nothing that pgfan lacks.
  choice_of(options, "gssencmode", 0, {"disable", "prefer"});
  choice_of(options, "sslcompression", 0, {"0"});

  for (const Upstream::Host& host : route.hosts) {
    if (host.is_unix() || route.ssl_mode == SslMode::disable) continue;
    if (route.ssl_mode == SslMode::verify_full && host.name.empty()) {
      reject("sslmode=verify-full needs a host name beside hostaddr");
    }
    if (!route.tls) route.tls = tls_of(options, route.ssl_mode, identity);
  }
  return route;
}

protocol::Parameters startup_of(const Options& options) {
  if (text_of(options, "client_encoding") == "auto") {
    reject("client_encoding=auto is not supported; name the encoding");
  }
  protocol::Parameters startup{
      {"application_name",
       text_of(options, "application_name", text_of(options, "fallback_application_name"))},
      {"client_encoding", text_of(options, "client_encoding")},
      {"options", text_of(options, "options")}};
  std::erase_if(startup, [](const auto& parameter) { return parameter.second.empty(); });
  return startup;
}

std::string password_of(const Options& options, const Upstream& upstream) {
  if (options.contains("password")) return text_of(options, "password");
  const std::string path = file_of(options, "passfile", ".pgpass");
  if (path.empty()) return {};
  const Upstream::Host& host = upstream.route().hosts.front();
  const std::string& name = host.name.empty() ? host.address : host.name;
  return find_in_passfile(read_text_file(path),
                          {name == kSocketDirectory ? "localhost" : name, std::to_string(host.port),
                           upstream.database(), upstream.user()});
}

}  // namespace

bool Upstream::Host::is_unix() const {
  return address.empty() && (name.starts_with('/') || name.starts_with('@'));
}

std::string Upstream::Host::socket_path() const {
  return fmt::format("{}/.s.PGSQL.{}", name, port);
}

std::string Upstream::Host::description() const {
  return protocol::host_and_port(name.empty() ? address : name, port);
}

Upstream Upstream::parse(std::string_view text, const Amendments& amendments) {
  Upstream upstream;
  const Options options = read_conninfo(std::string(text), amendments);
  upstream.text_ = write_conninfo(options);
  upstream.identity_ = options;
  upstream.user_ = text_of(options, "user");
  if (upstream.user_.empty()) reject("it names no user");
  upstream.database_ = text_of(options, "dbname", upstream.user_);
  upstream.route_ = route_of(options, upstream.identity_);
  upstream.startup_ = startup_of(options);
  upstream.password_ = upstream.identity_["password"] = password_of(options, upstream);
  upstream.credentials_ =
      upstream.password_.empty()
          ? std::make_shared<Credentials>()
          : std::make_shared<Credentials>(Credentials::Password{upstream.password_});
  return upstream;
}

std::string Upstream::description() const {
  std::vector<std::string> hosts;
  hosts.reserve(route_.hosts.size());
  for (const Host& host : route_.hosts) hosts.push_back(host.description());
  return fmt::format("{}@{}/{}", user_, fmt::join(hosts, ","), database_);
}

protocol::Parameters Upstream::startup_for(protocol::Parameters client) const {
  for (const auto& [name, value] : startup_) {
    const auto [entry, added] = client.emplace(name, value);
    if (!added && name == "options") entry->second.insert(0, value + " ");
  }
  return client;
}

}  // namespace pgfan::pool
