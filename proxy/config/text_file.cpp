#include "proxy/config/text_file.h"

#include <array>
#include <fstream>
#include <stdexcept>

#include "protocol/socket.h"
#include "proxy/config/units.h"

namespace pgfan::config {

std::string read_text(std::istream& input, const std::string& name) {
  constexpr size_t kMaxSize = size_t{16} << 20U;
  std::string text;
  std::array<char, 4096> block{};
  while (input && text.size() <= kMaxSize) {
    input.read(block.data(), block.size());
    text.append(block.data(), static_cast<size_t>(input.gcount()));
  }
  if (text.size() > kMaxSize) throw std::runtime_error(name + ": larger than 16 MiB");
  if (!input.eof()) {
    const std::string cause = protocol::describe_errno(errno);
    throw std::runtime_error(name + ": cannot be read: " + cause);
  }
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    throw std::runtime_error(name + ": the text is UTF-16; save it as UTF-8");
  }
  return text.starts_with("\xEF\xBB\xBF") ? text.substr(3) : text;
}

std::string read_text_file(const std::string& path) {
  if (contains(path, "://") || contains(path, "password=")) {
    throw std::runtime_error("expected the name of a file, and got a connection string");
  }
  std::ifstream file(path, std::ios::binary);
  return read_text(file, path);
}

}  // namespace pgfan::config
