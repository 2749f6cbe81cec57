#pragma once

#include <toml++/toml.h>

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "proxy/config/config.h"
#include "proxy/login/policy.h"

namespace pgfan::config {

// A config while it is being read.
struct Draft {
  Config config;
  login::Policy::Settings login;
  std::string upstream;
  // Where relative paths start.
  std::filesystem::path folder;
};

// One key, bound to the field that it fills. The field must outlive it.
struct Setting {
  std::string key;
  // Throws std::runtime_error with a phrase that follows the key's name and never holds the value.
  std::function<void(const toml::node&)> read;
  std::function<std::string()> show;
};

// Every key, by its dotted name, except those of [[fanout.rules]].
std::vector<Setting> settings_of(Draft& draft);
// The keys of one [[fanout.rules]] table.
std::vector<Setting> settings_of(Rule& rule);

}  // namespace pgfan::config
