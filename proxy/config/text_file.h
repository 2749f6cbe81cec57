#pragma once

#include <iosfwd>
#include <string>

namespace pgfan::config {

// All of an input of at most 16 MiB, without a byte-order mark. They throw std::runtime_error.
std::string read_text(std::istream& input, const std::string& name);
std::string read_text_file(const std::string& path);

}  // namespace pgfan::config
