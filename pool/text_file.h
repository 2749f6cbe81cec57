#pragma once

#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

// The files that an operator writes. All of these throw std::runtime_error.
namespace pgfan::pool {

// Refuses a connection string or a PEM key in place of a path, which later errors would show. The
// message begins with `setting`, if there is one.
void check_file_name(std::string_view path, std::string_view setting = {});

// All of an input of at most 64 MiB, without a byte-order mark. Errors begin with `name`.
std::string read_text(std::istream& input, std::string_view name);
// Errors begin with `name`, or else with the path.
std::string read_text_file(const std::string& path, std::string_view name = {});

// Without their LF, CRLF or CR. They borrow from `text`.
std::vector<std::string_view> split_lines(std::string_view text);

}  // namespace pgfan::pool
