#include "pool/text_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <stdexcept>

#include "protocol/socket.h"

namespace pgfan::pool {

void check_file_name(std::string_view path, std::string_view setting) {
  for (const std::string_view sign : {"://", "password=", "-----BEGIN", "\n"}) {
    if (path.find(sign) == std::string_view::npos) continue;
    throw std::runtime_error(
        fmt::format("{}{}must be a file's name, not a connection string or a file's contents",
                    setting, setting.empty() ? "" : " "));
  }
}

std::string read_text(std::istream& input, std::string_view name) {
  constexpr size_t kMaxSize = size_t{64} << 20U;
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  const auto fault = [&](std::string_view cause) {
    return std::runtime_error(fmt::format("{}: {}", name, cause));
  };
  std::string text;
  std::array<char, 16384> block{};
  while (input) {
    input.read(block.data(), block.size());
    text.append(block.data(), static_cast<size_t>(input.gcount()));
    if (text.size() > kMaxSize) throw fault("larger than 64 MiB");
  }
  if (!input.eof()) throw fault("cannot be read: " + protocol::describe_errno(errno));
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    throw fault("the text is UTF-16; save it as UTF-8");
  }
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  return text;
}

std::string read_text_file(const std::string& path, std::string_view name) {
  std::ifstream file(path, std::ios::binary);
  return read_text(file, name.empty() ? path : name);
}

std::vector<std::string_view> split_lines(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, text.find_first_of("\r\n")));
    text.remove_prefix(lines.back().size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(1, text.size()));
  }
  return lines;
}

}  // namespace pgfan::pool
