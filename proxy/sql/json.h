#pragma once

#include <simdjson.h>

#include <string_view>
#include <vector>

namespace pgfan::sql {

// A JSON value that may be absent, as fields with their default value are. It points into its
// parser.
class Json {
 public:
  using Value = simdjson::simdjson_result<simdjson::dom::element>;
  explicit Json(Value value) : value_(value) {}

  Json operator[](std::string_view field) const { return Json(value_[field]); }
  [[nodiscard]] Json first() const { return Json(value_.at(0)); }
  explicit operator bool() const { return value_.error() == simdjson::SUCCESS; }

  template <typename T>
  [[nodiscard]] T as() const {
    T result{};
    return value_.get(result) == simdjson::SUCCESS ? result : T{};
  }
  [[nodiscard]] std::string_view text() const { return as<std::string_view>(); }

  [[nodiscard]] std::vector<Json> items() const {
    std::vector<Json> result;
    if (!value_.is_array()) return result;
    for (simdjson::dom::element item : as<simdjson::dom::array>()) {
      result.emplace_back(simdjson::dom::element(item));
    }
    return result;
  }
  template <typename Visit>
  void for_each_field(Visit visit) const {
    if (!value_.is_object()) return;
    for (const auto [field, value] : as<simdjson::dom::object>()) {
      visit(field, Json(simdjson::dom::element(value)));
    }
  }

 private:
  Value value_;
};

}  // namespace pgfan::sql
