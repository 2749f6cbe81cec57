#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "protocol/buffer.h"

namespace pgfan::protocol {

// The fields of an ErrorResponse or NoticeResponse, in wire order.
class Error {
 public:
  Error() = default;
  // Fails the statement. The session goes on.
  static Error statement(std::string_view sqlstate, std::string_view message);
  // Ends the connection.
  static Error fatal(std::string_view sqlstate, std::string_view message);
  // Keeps the fields that are whole and ignores the rest.
  static Error decode(std::string_view body);

  Error& with_detail(std::string_view detail) { return set('D', detail); }
  Error& with_hint(std::string_view hint) { return set('H', hint); }
  Error& with_severity(std::string_view severity) { return set('S', severity).set('V', severity); }
  Error& set(char field, std::string_view value);

  [[nodiscard]] std::string_view get(char field) const;
  [[nodiscard]] std::string_view sqlstate() const { return get('C'); }
  [[nodiscard]] std::string_view message() const { return get('M'); }
  [[nodiscard]] bool is_fatal() const { return get('V') == "FATAL" || get('V') == "PANIC"; }

  // `type` is 'N' for a notice.
  void encode(Buffer& out, char type = 'E') const;

 private:
  std::vector<std::pair<char, std::string>> fields_;
};

}  // namespace pgfan::protocol
