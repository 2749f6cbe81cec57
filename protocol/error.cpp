#include "protocol/error.h"

#include "protocol/wire.h"

namespace pgfan::protocol {

Error Error::statement(std::string_view sqlstate, std::string_view message) {
  return Error().with_severity("ERROR").set('C', sqlstate).set('M', message);
}

Error Error::fatal(std::string_view sqlstate, std::string_view message) {
  return statement(sqlstate, message).with_severity("FATAL");
}

Error Error::decode(std::string_view body) {
  Error error;
  Reader reader(body);
  for (char field = reader.byte(); field != '\0'; field = reader.byte()) {
    const std::string_view value = reader.cstring();
    if (reader.ok()) error.set(field, value);
  }
  return error;
}

Error& Error::set(char field, std::string_view value) {
  value = value.substr(0, value.find('\0'));
  for (auto& [known, text] : fields_) {
    if (known != field) continue;
    text = value;
    return *this;
  }
  fields_.emplace_back(field, value);
  return *this;
}

std::string_view Error::get(char field) const {
  for (const auto& [known, text] : fields_) {
    if (known == field) return text;
  }
  return {};
}

void Error::encode(Buffer& out, char type) const {
  Writer writer(out, type);
  for (const auto& [field, text] : fields_) writer.byte(field).cstring(text);
  writer.byte('\0');
}

}  // namespace pgfan::protocol
