#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace pgfan::pool {

// Throws std::runtime_error naming the file if it cannot be read or exceeds 64 MiB.
std::string read_file(const std::string& path);

// Without their LF, CRLF or CR, and without a leading BOM. They borrow from `text`.
std::vector<std::string_view> split_lines(std::string_view text);

}  // namespace pgfan::pool
