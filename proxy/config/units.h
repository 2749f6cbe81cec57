#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "proxy/config/config.h"

// The values that the config spells as text. A parser throws std::runtime_error with a phrase that
// follows the key's name. The phrase never repeats the text, which may be a misplaced password.
namespace pgfan::config {

std::string_view trim(std::string_view text);
bool contains(std::string_view text, std::string_view part);

Duration parse_duration(std::string_view text);
std::string format_duration(Duration value);

size_t parse_size(std::string_view text);
std::string format_size(size_t value);

// A relative socket path starts from `folder`.
Endpoint parse_endpoint(std::string_view text, const std::filesystem::path& folder);

}  // namespace pgfan::config
