#pragma once

#include <array>
#include <string>
#include <string_view>

#include "protocol/values.h"

namespace pgfan::pool {

// The options of a connection string, then those that libpq would take from the environment. None
// is empty. Throws std::runtime_error, quoting nothing that could be part of a password, if the
// string is malformed or sets an option that pgfan does not honour.
protocol::Parameters read_conninfo(const std::string& text);

// The password of the first line of a .pgpass file that matches host, port, database and user.
std::string find_in_passfile(std::string_view text, const std::array<std::string, 4>& wanted);

}  // namespace pgfan::pool
