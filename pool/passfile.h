#pragma once

#include <array>
#include <string>
#include <string_view>

namespace pgfan::pool {

// The password of the first line of a .pgpass file that matches host, port, database and user.
// Empty if there is none.
std::string find_in_passfile(std::string_view text, const std::array<std::string, 4>& wanted);

}  // namespace pgfan::pool
