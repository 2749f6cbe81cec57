#include "proxy/config/document.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <numeric>
#include <utility>

#include "pool/text_file.h"
#include "proxy/config/units.h"

namespace pgfan::config {
namespace {

constexpr std::string_view kRulesKey = "fanout.rules";

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t at = 1; at < row.size(); ++at) {
      const size_t replace =
          diagonal + (std::tolower(static_cast<unsigned char>(letter)) == to[at - 1] ? 0 : 1);
      diagonal = std::exchange(row[at], std::min({replace, row[at] + 1, row[at - 1] + 1}));
    }
  }
  return row.back();
}

// The part after the last dot.
std::string_view leaf_of(std::string_view key) {
  return key.substr(key.rfind('.') + 1);
}

std::string in_words(std::string_view key) {
  const size_t dot = key.rfind('.');
  if (dot == std::string_view::npos) return fmt::format("{}, above the first [section]", key);
  return std::string(key);
}

// Compares last parts first, which finds both a misspelt key and one in the wrong section.
std::string unknown_key(const std::string& key, const toml::node& node,
                        const std::vector<Setting>& settings) {
  constexpr size_t kLongestKey = 64;
  if (key.size() > kLongestKey || key.find_first_of(":=@ ") != std::string::npos) {
    return "unknown key";
  }
  std::vector<std::string_view> known;
  for (const Setting& setting : settings) {
    const std::string_view other = setting.key;
    if (!node.is_table()) {
      known.push_back(other);
    } else if (other != leaf_of(other)) {
      known.push_back(other.substr(0, other.find('.')));
    }
  }
  known.push_back(kRulesKey);
  const auto distance = [&](std::string_view other) {
    return std::pair(edit_distance(leaf_of(key), leaf_of(other)), edit_distance(key, other));
  };
  const std::string_view nearest = *std::ranges::min_element(known, {}, distance);

  std::string message = (node.is_table() ? "unknown section " : "unknown key ") + key;
  if (distance(nearest).first <= std::max<size_t>(2, leaf_of(key).size() / 3)) {
    const bool misplaced = key != leaf_of(key) && !node.is_table();
    message += fmt::format("; did you mean {}?", misplaced ? in_words(nearest) : nearest);
  } else if (contains(key, "password")) {
    message += "; the password belongs in upstream, or in the file named by PGFAN_PASSWORD_FILE";
  }
  return message;
}

// toml++ quotes what it choked on, which may be part of a password.
std::string without_quoted_input(std::string_view description) {
  if (contains(description, "cannot redefine")) return std::string(description);
  std::string_view cause = description.substr(0, description.find(", saw "));
  if (!contains(cause, "expected")) cause = cause.substr(0, cause.find('\''));
  cause = cause.substr(0, cause.find_last_not_of(": ") + 1);
  const bool bare_word = contains(cause, "value type") || contains(cause, "boolean") ||
                         contains(cause, "integer") || contains(cause, "floating");
  return fmt::format("{}{}", cause, bare_word ? "; text and amounts with a unit go in quotes" : "");
}

}  // namespace

Document::Document(std::string path) : path_(std::move(path)) {
  pool::check_file_name(path_, "--config");
  try {
    root_ = toml::parse(pool::read_text_file(path_));
  } catch (const toml::parse_error& error) {
    fail(error.source(), fmt::format("bad TOML at column {}: {}", error.source().begin.column,
                                     without_quoted_input(error.description())));
  }
}

void Document::read_into(Draft& draft) const {
  draft.folder = std::filesystem::path(path_).parent_path();
  read_table(root_, "", settings_of(draft));
  // Last, because a rule starts from the [fanout] values wherever in the file they stand.
  read_rules(draft.config);
}

std::string Document::place_of(std::string_view key) const {
  const toml::node* node = root_.at_path(key).node();
  return node == nullptr ? path_ : fmt::format("{}:{}", path_, node->source().begin.line);
}

void Document::read_table(const toml::table& table, const std::string& prefix,
                          const std::vector<Setting>& settings) const {
  for (const auto& [name, node] : table) {
    const std::string key = prefix + std::string(name.str());
    if (contains(name.str(), ".")) fail(name.source(), "a dotted key must not be in quotes");
    if (key == kRulesKey) continue;

    const auto is_inside = [&](const Setting& one) { return one.key.starts_with(key + '.'); };
    if (std::ranges::any_of(settings, is_inside)) {
      if (!node.is_table()) fail(name.source(), fmt::format("{0} must be a section: [{0}]", key));
      read_table(*node.as_table(), key + '.', settings);
      continue;
    }
    const auto setting = std::ranges::find(settings, key, &Setting::key);
    if (setting == settings.end()) fail(name.source(), unknown_key(key, node, settings));
    try {
      setting->read(node);
    } catch (const std::runtime_error& error) {
      fail(node.source(), fmt::format("{} {}", key, error.what()));
    }
  }
}

void Document::read_rules(Config& config) const {
  const toml::node* rules = root_.at_path(kRulesKey).node();
  constexpr std::string_view kForm = "write each rule under [[fanout.rules]], in double brackets";
  if (rules == nullptr) return;
  if (!rules->is_array()) fail(rules->source(), kForm);
  for (const toml::node& node : *rules->as_array()) {
    if (!node.is_table()) fail(node.source(), kForm);
    Rule rule;
    rule.fanout = config.fanout;
    read_table(*node.as_table(), "fanout.rules.", settings_of(rule));
    if (!rule.user && !rule.database && !rule.application_name) {
      fail(node.source(), "a rule needs user, database or application_name to match on");
    }
    config.rules.push_back(std::move(rule));
  }
}

void Document::fail(const toml::source_region& where, std::string_view cause) const {
  throw std::runtime_error(fmt::format("{}:{}: {}", path_, where.begin.line, cause));
}

}  // namespace pgfan::config
