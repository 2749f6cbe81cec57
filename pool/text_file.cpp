#include "pool/text_file.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <stdexcept>

#include "protocol/socket.h"

namespace pgfan::pool {

std::string read_file(const std::string& path) {
  constexpr size_t kLargest = size_t{64} << 20U;
  const std::unique_ptr<FILE, int (*)(FILE*)> file(fopen(path.c_str(), "rbe"), fclose);
  std::string text;
  std::array<char, 16384> block{};
  while (file && feof(file.get()) == 0 && ferror(file.get()) == 0) {
    text.append(block.data(), fread(block.data(), 1, block.size(), file.get()));
    if (text.size() > kLargest) throw std::runtime_error(path + ": the file exceeds 64 MiB");
  }
  if (!file || ferror(file.get()) != 0) {
    throw std::runtime_error(path + ": cannot read the file: " + protocol::describe_errno(errno));
  }
  return text;
}

std::vector<std::string_view> split_lines(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, text.find_first_of("\r\n")));
    text.remove_prefix(lines.back().size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(1, text.size()));
  }
  return lines;
}

}  // namespace pgfan::pool
