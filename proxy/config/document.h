#pragma once

#include <toml++/toml.h>

#include <string>
#include <string_view>

#include "proxy/config/settings.h"

namespace pgfan::config {

// A TOML config file. Its errors are std::runtime_errors that begin "file:line:" and repeat no
// value.
class Document {
 public:
  // Stands for no file.
  Document() = default;
  explicit Document(std::string path);

  // Refuses any key that it does not know.
  void read_into(Draft& draft) const;
  // "file:line" of a dotted key, or the file alone if it lacks the key.
  [[nodiscard]] std::string place_of(std::string_view key) const;

 private:
  void read_table(const toml::table& table, const std::string& prefix,
                  const std::vector<Setting>& settings) const;
  void read_rules(Config& config) const;
  [[noreturn]] void fail(const toml::source_region& where, std::string_view cause) const;

  std::string path_;
  toml::table root_;
};

}  // namespace pgfan::config
