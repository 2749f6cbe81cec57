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

  // Takes in a report from home, and writes what the client should hear of it.
  void pass_on(protocol::ParameterStatus status, pool::Backend& home, protocol::Buffer& client);

  [[nodiscard]] const sql::Dialect& dialect() const { return dialect_; }
  [[nodiscard]] const std::string& application_name() const { return application_name_; }

 private:
  void take_dialect(std::string_view name, std::string_view value);

  const std::string login_name_;
  std::string application_name_;
  sql::Dialect dialect_;
  const bool server_utf8_;
};

// Empty if there is none.
std::string value_of(const protocol::Parameters& parameters, std::string_view name);

}  // namespace pgfan::relay
