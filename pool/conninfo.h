#pragma once

#include <optional>
#include <string>

#include "protocol/values.h"

namespace pgfan::pool {

// What the config knows about a connection string besides its text.
struct Amendments {
  // Where its relative paths start.
  std::string folder = {};
  // Replaces its own.
  std::optional<std::string> password = {};
};

// The options of a connection string, then those that libpq would take from the environment. None
// is empty. Throws std::runtime_error, quoting nothing that could be part of a password, if the
// string is malformed, or if it or the environment sets an option that pgfan does not honour.
protocol::Parameters read_conninfo(const std::string& text, const Amendments& amendments);

// In libpq's keyword form.
std::string write_conninfo(const protocol::Parameters& options);

}  // namespace pgfan::pool
