#include "pool/conninfo.h"

#include <fmt/core.h>
#include <libpq-fe.h>

#include <algorithm>
#include <memory>
#include <stdexcept>
#include <vector>

#include "pool/text_file.h"

namespace pgfan::pool {
namespace {

using LibpqOptions = std::unique_ptr<PQconninfoOption, void (*)(PQconninfoOption*)>;

constexpr auto kHonoured = std::to_array<std::string_view>({"application_name",
                                                            "channel_binding",
                                                            "client_encoding",
                                                            "connect_timeout",
                                                            "dbname",
                                                            "fallback_application_name",
                                                            "gssencmode",
                                                            "host",
                                                            "hostaddr",
                                                            "keepalives",
                                                            "keepalives_count",
                                                            "keepalives_idle",
                                                            "keepalives_interval",
                                                            "options",
                                                            "passfile",
                                                            "password",
                                                            "port",
                                                            "requirepeer",
                                                            "ssl_max_protocol_version",
                                                            "ssl_min_protocol_version",
                                                            "sslcert",
                                                            "sslcompression",
                                                            "sslcrl",
                                                            "sslcrldir",
                                                            "sslkey",
                                                            "sslmode",
                                                            "sslpassword",
                                                            "sslrootcert",
                                                            "sslsni",
                                                            "target_session_attrs",
                                                            "tcp_user_timeout",
                                                            "user"});

constexpr std::string_view kEncodingHint = "in a URL, write @ as %40, / as %2F and % as %25";

bool is_honoured(std::string_view option) {
  return std::ranges::find(kHonoured, option) != kHonoured.end();
}

bool is_url(std::string_view text) {
  return text.starts_with("postgres://") || text.starts_with("postgresql://");
}

// A password that was not quoted or encoded can turn up as the name of an option.
bool may_be_secret(std::string_view word, std::string_view text) {
  const size_t last_at = text.rfind('@');
  const size_t safe_begin = last_at == std::string_view::npos ? 0 : last_at;
  const size_t safe_end = text.find("password");
  return safe_end < safe_begin ||
         text.substr(safe_begin, safe_end - safe_begin).find(word) == std::string_view::npos;
}

// libpq's messages quote the text they stumbled over, so only their kind is used.
std::string describe_fault(std::string_view message, std::string_view text) {
  if (message.starts_with("invalid connection option") ||
      message.starts_with("invalid URI query parameter")) {
    const size_t begin = message.find('"') + 1;
    const std::string_view name = message.substr(begin, message.rfind('"') - begin);
    if (!may_be_secret(name, text)) return fmt::format("option \"{}\" is not supported", name);
    return "an option is not supported; its name is not shown, as it may be part of the password";
  }
  if (message.starts_with("missing \"=\"")) {
    return "expected a postgres:// URL, or keyword=value pairs with values that hold spaces in "
           "single quotes";
  }
  if (!is_url(text)) return "a quoted value has no closing quote";
  if (message.find("percent") != std::string_view::npos) {
    return fmt::format("the URL has a bad percent-encoded character; {}", kEncodingHint);
  }
  if (message.find("separator") != std::string_view::npos) {
    return "each query parameter of the URL must be keyword=value";
  }
  return "the URL's host or port is malformed";
}

// libpq would take the rest of such a password for a host or a database, which logs show.
void check_user_part(std::string_view url) {
  url = url.substr(url.find("//") + 2);
  const size_t first_at = url.find('@');
  const std::string_view before_at = url.substr(0, first_at);
  if (first_at == std::string_view::npos || before_at.find(':') == std::string_view::npos) return;
  const bool cut_by_slash = before_at.find('/') != std::string_view::npos &&
                            before_at.find('?') == std::string_view::npos;
  const std::string_view rest = url.substr(first_at + 1);
  if (cut_by_slash || rest.substr(0, rest.find('?')).find('@') != std::string_view::npos) {
    throw std::runtime_error(fmt::format("the URL has a misplaced @; {}", kEncodingHint));
  }
}

std::vector<std::string> passfile_fields(std::string_view line) {
  std::vector<std::string> fields(1);
  for (size_t at = 0; at < line.size(); ++at) {
    if (line[at] == ':') {
      fields.emplace_back();
      continue;
    }
    if (line[at] == '\\' && at + 1 < line.size()) ++at;
    fields.back() += line[at];
  }
  return fields;
}

}  // namespace

protocol::Parameters read_conninfo(const std::string& text) {
  if (text.find('\0') != std::string::npos) throw std::runtime_error("it holds a zero byte");
  if (is_url(text)) check_user_part(text);
  char* message = nullptr;
  const LibpqOptions given(PQconninfoParse(text.c_str(), &message), PQconninfoFree);
  const std::unique_ptr<char, void (*)(void*)> owned_message(message, PQfreemem);
  if (!given) throw std::runtime_error(describe_fault(message == nullptr ? "" : message, text));

  protocol::Parameters options;
  for (const PQconninfoOption* option = given.get(); option->keyword != nullptr; ++option) {
    if (option->val == nullptr) continue;
    if (!is_honoured(option->keyword)) {
      throw std::runtime_error(fmt::format("option \"{}\" is not supported", option->keyword));
    }
    options.emplace(option->keyword, option->val);
  }
  const LibpqOptions defaults(PQconndefaults(), PQconninfoFree);
  if (!defaults) throw std::runtime_error("libpq cannot read its defaults; check PGSERVICE");
  for (const PQconninfoOption* option = defaults.get(); option->keyword != nullptr; ++option) {
    if (option->val != nullptr && is_honoured(option->keyword)) {
      options.emplace(option->keyword, option->val);
    }
  }
  std::erase_if(options, [](const auto& option) { return option.second.empty(); });
  return options;
}

std::string find_in_passfile(std::string_view text, const std::array<std::string, 4>& wanted) {
  const auto matches = [](const std::string& value, const std::string& field) {
    return field == "*" || field == value;
  };
  for (const std::string_view line : split_lines(text)) {
    const std::vector<std::string> fields = passfile_fields(line);
    if (line.starts_with('#') || fields.size() <= wanted.size()) continue;
    if (std::equal(wanted.begin(), wanted.end(), fields.begin(), matches)) {
      return fields[wanted.size()];
    }
  }
  return {};
}

}  // namespace pgfan::pool
