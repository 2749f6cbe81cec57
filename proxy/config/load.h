#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "proxy/config/config.h"

namespace pgfan::config {

// Where the config comes from. A flag outranks the environment, which outranks the file.
struct Sources {
  std::optional<std::string> file;
  std::optional<std::string> upstream;
  std::vector<std::string> listen;
  std::optional<std::string> metrics_listen;
};

struct Loaded {
  std::shared_ptr<const Config> config;
  // Keys that changed but keep their running value until a restart.
  std::vector<std::string> held_back;
};

// Reads every source, and the files that they name. Makes no connection. On a reload pass the
// config in force as `running`. Throws std::runtime_error naming the place and the cause, never a
// password.
Loaded load(const Sources& sources, const Config* running = nullptr);

}  // namespace pgfan::config
