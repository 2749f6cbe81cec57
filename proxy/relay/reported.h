#pragma once

#include <string>

#include "pool/backend.h"
#include "proxy/sql/scan.h"

namespace pgfan::relay {

// The parameters that a server reports, as far as they matter to pgfan and as one client was told
// them.
class Reported {
 public:
  explicit Reported(const protocol::Parameters& greeting);

  // Tells the client what a new home reports, if that is news. It is after the server's reload.
  void on_new_home(const pool::Backend& home, protocol::Buffer& client);
  // For each statement that home is given.
  void on_statement(std::string_view text, const pool::Backend& home) {
    if (home.login_name != login_name_) watch_for_name(text, home.login_name);
  }
  void on_idle() { takes_homes_name_ = false; }
  // Takes in a report from home, and writes what the client should hear of it.
  void pass_on(protocol::ParameterStatus status, pool::Backend& home, protocol::Buffer& client);

  [[nodiscard]] const sql::Dialect& dialect() const { return dialect_; }
  [[nodiscard]] const std::string& application_name() const { return application_name_; }

 private:
  void watch_for_name(std::string_view text, const std::string& name);
  void take_dialect(std::string_view name, std::string_view value);

  const std::string login_name_;
  std::string application_name_;
  uint64_t digest_;
  sql::Dialect dialect_;
  const bool server_utf8_;
  // The client has asked for the very name that home logged in with.
  bool takes_homes_name_ = false;
};

// Empty if there is none.
std::string value_of(const protocol::Parameters& parameters, std::string_view name);

}  // namespace pgfan::relay
