#pragma once

#include "proxy/config/load.h"

namespace pgfan::server {

// Serves clients until SIGTERM or SIGINT, and returns the exit status. Call it before any other
// thread starts. Throws std::runtime_error if the config is bad.
int run(const config::Sources& sources);

}  // namespace pgfan::server
