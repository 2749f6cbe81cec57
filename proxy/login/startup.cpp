#include "proxy/login/startup.h"

#include <absl/strings/match.h>

#include <algorithm>
#include <array>

#include "protocol/startup.h"
#include "protocol/wire.h"

namespace pgfan::login {
namespace {

using protocol::Error;

constexpr size_t kLongestName = 63;

bool is_false(const std::string& value) {
  return std::ranges::any_of(std::array{"false", "f", "off", "no", "n", "0"},
                             [&](const char* word) { return absl::EqualsIgnoreCase(value, word); });
}

}  // namespace

std::variant<Startup, Error> Startup::decode(uint32_t version, std::string_view body) {
  Startup startup;
  startup.version = version;
  protocol::Reader reader(body);
  for (auto name = reader.cstring(); !name.empty(); name = reader.cstring()) {
    std::string value(reader.cstring());
    if (name.starts_with("_pq_.")) {
      startup.protocol_options.emplace_back(name);
    } else if (name != "replication") {
      startup.parameters[std::string(name)] = std::move(value);
    } else if (!is_false(value)) {
      return Error::fatal("0A000", "pgfan does not relay replication connections")
          .with_hint("Connect to the server directly.");
    }
  }
  if (!reader.finished()) return Error::fatal("08P01", "invalid startup packet layout");

  std::string& role = startup.parameters["user"];
  std::string& database = startup.parameters["database"];
  if (role.empty()) {
    return Error::fatal("28000", "no PostgreSQL user name specified in startup packet");
  }
  if (database.empty()) database = role;
  role.resize(std::min(role.size(), kLongestName));
  database.resize(std::min(database.size(), kLongestName));
  return startup;
}

size_t Startup::cancel_secret_size() const {
  return version >= protocol::kVersion32 ? 32 : 4;
}

void Startup::negotiate(protocol::Buffer& out) const {
  if (version <= protocol::kVersion32 && protocol_options.empty()) return;
  protocol::Writer writer(out, 'v');
  writer.u32(std::min(version, protocol::kVersion32)).u32(protocol_options.size());
  for (const std::string& option : protocol_options) writer.cstring(option);
}

}  // namespace pgfan::login
