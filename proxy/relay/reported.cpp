#include "proxy/relay/reported.h"

namespace pgfan::relay {

std::string value_of(const protocol::Parameters& parameters, std::string_view name) {
  const auto found = parameters.find(name);
  return found == parameters.end() ? "" : found->second;
}

Reported::Reported(const protocol::Parameters& greeting)
    : login_name_(value_of(greeting, "application_name")),
      application_name_(login_name_),
      digest_(pool::digest_of(greeting)),
      server_utf8_(value_of(greeting, "server_encoding") == "UTF8") {
  for (const auto& [name, value] : greeting) take_dialect(name, value);
}

void Reported::take_dialect(std::string_view name, std::string_view value) {
  if (name == "client_encoding") dialect_.utf8 = value == "UTF8" && server_utf8_;
  if (name == "standard_conforming_strings") dialect_.standard_strings = value == "on";
}

void Reported::on_new_home(const pool::Backend& home, protocol::Buffer& client) {
  const pool::Conversation& conversation = home.conversation;
  if (std::exchange(digest_, conversation.reported_digest()) == conversation.reported_digest())
    return;
  for (const auto& [name, value] : conversation.reported()) {
    take_dialect(name, value);
    if (name != "application_name") protocol::ParameterStatus{name, value}.encode(client);
  }
}

void Reported::watch_for_name(std::string_view text, const std::string& name) {
  const size_t setting = text.find("application_name");
  if (setting == std::string_view::npos) return;
  text.remove_prefix(setting + std::size("application_name") - 1);
  if (text.find(name.empty() ? "''" : name) != std::string_view::npos) takes_homes_name_ = true;
}

void Reported::pass_on(protocol::ParameterStatus status, pool::Backend& home,
                       protocol::Buffer& client) {
  take_dialect(status.name, status.value);
  digest_ = home.conversation.reported_digest();
  if (status.name == "application_name") {
    home.application_name = status.value;
    // RESET has gone back to the name of the client for which the backend was opened.
    if (status.value == home.login_name && !takes_homes_name_) status.value = login_name_;
    if (std::exchange(application_name_, status.value) == status.value) return;
  }
  status.encode(client);
}

}  // namespace pgfan::relay
