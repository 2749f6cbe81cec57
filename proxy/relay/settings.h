#pragma once

#include <map>
#include <optional>
#include <string>

#include "protocol/values.h"

namespace pgfan::relay {

// Values by name, as the hexadecimal of the server's own bytes so that no encoding can alter them.
// A custom setting that was never set has no value.
class Settings {
 public:
  void set(std::string_view name, std::string_view text);
  void set_encoded(const std::string& name, std::optional<std::string> value) {
    values_[name] = std::move(value);
  }
  void erase(const std::string& name) { values_.erase(name); }
  [[nodiscard]] bool has(const std::string& name) const { return values_.contains(name); }
  // Empty if it has no value.
  [[nodiscard]] std::string text(const std::string& name) const;
  [[nodiscard]] const auto& values() const { return values_; }

  // Equal for equal settings, and empty for none.
  [[nodiscard]] std::string fingerprint() const;
  enum class Scope : uint8_t { transaction, session };
  // Applies them and reads them back; its value is "t" if all match.
  [[nodiscard]] protocol::Command command(Scope scope) const;

 private:
  std::map<std::string, std::optional<std::string>> values_;
};

// Of elements that need no quotes, or have them.
std::string array_literal(const std::vector<std::string>& elements);

}  // namespace pgfan::relay
