#pragma once

#include <iosfwd>
#include <string_view>

#include "proxy/config/config.h"

namespace pgfan::explain {

// `pgfan explain`: prints how the statements of `sql` would run if they came as one pipeline. It
// reads the upstream's catalog and runs none of them. Returns the exit status. Throws
// std::runtime_error if the text or the catalog cannot be read.
int run(const config::Config& config, std::string_view sql, std::ostream& out);

}  // namespace pgfan::explain
