#include "pool/passfile.h"

#include <algorithm>
#include <vector>

#include "pool/text_file.h"

namespace pgfan::pool {
namespace {

std::vector<std::string> fields_of(std::string_view line) {
  std::vector<std::string> fields(1);
  for (size_t at = 0; at < line.size(); ++at) {
    if (line[at] == ':') {
      fields.emplace_back();
      continue;
    }
    if (line[at] == '\\' && at + 1 < line.size()) ++at;
    fields.back() += line[at];
  }
  return fields;
}

}  // namespace

std::string find_in_passfile(std::string_view text, const std::array<std::string, 4>& wanted) {
  const auto matches = [](const std::string& value, const std::string& field) {
    return field == "*" || field == value;
  };
  for (const std::string_view line : split_lines(text)) {
    const std::vector<std::string> fields = fields_of(line);
    if (line.starts_with('#') || fields.size() <= wanted.size()) continue;
    if (std::equal(wanted.begin(), wanted.end(), fields.begin(), matches)) {
      return fields[wanted.size()];
    }
  }
  return {};
}

}  // namespace pgfan::pool
