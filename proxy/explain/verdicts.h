#pragma once

#include <string>
#include <vector>

#include "proxy/config/config.h"
#include "proxy/sql/verdict.h"

namespace pgfan::explain {

// One for each shape, from the upstream's catalog. It blocks. Throws std::runtime_error.
std::vector<sql::Verdict> fetch_verdicts(const config::Config& config,
                                         std::vector<std::string> shapes);

}  // namespace pgfan::explain
