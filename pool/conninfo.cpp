#include "pool/conninfo.h"

#include <fmt/core.h>
#include <libpq-fe.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <iomanip>
#include <memory>
#include <span>
#include <sstream>
#include <stdexcept>

#include "pool/text_file.h"

namespace pgfan::pool {
namespace {

using LibpqOptions = std::unique_ptr<PQconninfoOption, void (*)(PQconninfoOption*)>;

constexpr auto kPaths = std::to_array<std::string_view>(
    {"passfile", "sslcert", "sslcrl", "sslcrldir", "sslkey", "sslrootcert"});
// To libpq an empty value is an error for these, where for the rest it means "not set".
constexpr auto kChoices = std::to_array<std::string_view>(
    {"channel_binding", "gssencmode", "sslmode", "target_session_attrs"});
constexpr auto kOthers = std::to_array<std::string_view>({"application_name",
                                                          "client_encoding",
                                                          "connect_timeout",
                                                          "dbname",
                                                          "fallback_application_name",
                                                          "host",
                                                          "hostaddr",
                                                          "keepalives",
                                                          "keepalives_count",
                                                          "keepalives_idle",
                                                          "keepalives_interval",
                                                          "options",
                                                          "password",
                                                          "port",
                                                          "requirepeer",
                                                          "ssl_max_protocol_version",
                                                          "ssl_min_protocol_version",
                                                          "sslcompression",
                                                          "sslpassword",
                                                          "sslsni",
                                                          "tcp_user_timeout",
                                                          "user"});
// The libpq that pgfan is linked with may be too old to list these.
constexpr std::array kNewerVariables = {"PGLOADBALANCEHOSTS", "PGREQUIREAUTH", "PGSSLCERTMODE",
                                        "PGSSLNEGOTIATION"};

constexpr std::string_view kEncodingHint = "in a URL, write @ as %40, / as %2F and % as %25";

bool is_among(std::span<const std::string_view> names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

bool is_honoured(std::string_view option) {
  return is_among(kPaths, option) || is_among(kChoices, option) || is_among(kOthers, option);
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

protocol::Parameters given_in(const std::string& text) {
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
  return options;
}

void refuse_variable(const char* name) {
  const char* value = name == nullptr ? nullptr : std::getenv(name);
  if (value == nullptr || *value == '\0') return;
  throw std::runtime_error(fmt::format("the variable {} is not supported; unset it", name));
}

void add_defaults(protocol::Parameters& options) {
  std::ranges::for_each(kNewerVariables, refuse_variable);
  const LibpqOptions defaults(PQconndefaults(), PQconninfoFree);
  if (!defaults) throw std::runtime_error("libpq cannot read its defaults");
  for (const PQconninfoOption* option = defaults.get(); option->keyword != nullptr; ++option) {
    if (!is_honoured(option->keyword)) {
      refuse_variable(option->envvar);
    } else if (option->val != nullptr) {
      options.emplace(option->keyword, option->val);
    }
  }
}

}  // namespace

protocol::Parameters read_conninfo(const std::string& text, const Amendments& amendments) {
  protocol::Parameters options = given_in(text);
  for (auto& [name, value] : options) {
    const bool names_no_file = value.empty() || (name == "sslrootcert" && value == "system");
    if (!is_among(kPaths, name) || names_no_file) continue;
    value = std::filesystem::path(amendments.folder) / value;
  }
  if (amendments.password) options["password"] = *amendments.password;
  add_defaults(options);
  for (const auto& [name, value] : options) {
    if (is_among(kPaths, name)) check_file_name(value, name);
    if (is_among(kChoices, name) && value.empty()) throw std::runtime_error(name + " is empty");
  }
  std::erase_if(options, [](const auto& option) { return option.second.empty(); });
  return options;
}

std::string write_conninfo(const protocol::Parameters& options) {
  std::ostringstream text;
  for (const auto& [name, value] : options) text << name << '=' << std::quoted(value, '\'') << ' ';
  return text.str();
}

}  // namespace pgfan::pool
