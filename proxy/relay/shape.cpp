#include "proxy/relay/shape.h"

#include <absl/strings/ascii.h>

#include <algorithm>

#include "proxy/sql/scan.h"

namespace pgfan::relay {
namespace {

Nature nature_of(const sql::Verdict& verdict) {
  if (verdict.kind == sql::Kind::read) return Nature::read;
  const sql::Effects& does = verdict.effects;
  const bool touches_session = does.sets_session || does.sets_local || does.sets_unknown_name ||
                               does.changes_session_objects || does.reads_sequence_state ||
                               does.reads_session || does.ddl || does.opaque;
  return verdict.kind == sql::Kind::write && !touches_session ? Nature::plain_write : Nature::other;
}

}  // namespace

bool is_plain_name(const std::string& name) {
  return std::ranges::all_of(name, [](char letter) {
    return absl::ascii_isalnum(letter) || letter == '_' || letter == '.' || letter == '$';
  });
}

// Rises faster than it falls: missing a gain costs more than a wave that gains little.
void Shape::observe(Duration took) {
  took = std::max(took, Duration(1));
  const Duration before = expected();
  if (before != kUnseen) took = took > before ? (before + took) / 2 : ((3 * before) + took) / 4;
  time.store(took, std::memory_order_relaxed);
  // Only waves measure it, so one cold backend must not rule them out for good.
  bind_time.store(bind_time.load(std::memory_order_relaxed) * 15 / 16, std::memory_order_relaxed);
}

void Shape::stayed_home(metrics::HomeReason reason) {
  times_home_.fetch_add(1, std::memory_order_relaxed);
  home_reason_.store(reason, std::memory_order_relaxed);
}

ShapePtr Shapes::intern(std::string_view text) {
  constexpr size_t kBookkeeping = 1024;
  if (text.size() > kLongestShape) return nullptr;
  Map dropped;
  const std::scoped_lock lock(mutex_);
  if (const auto young = young_.find(text); young != young_.end()) return young->second;
  auto old = old_.extract(text);
  ShapePtr shape = old.empty() ? std::make_shared<Shape>(text) : std::move(old.mapped());
  if (young_size_ > kCapacity / 2) {
    dropped = std::exchange(old_, std::exchange(young_, {}));
    young_size_ = 0;
  }
  young_size_ += text.size() + kBookkeeping;
  young_.emplace(shape->text, shape);
  return shape;
}

VerdictPtr Shapes::verdict(const Shape& shape) const {
  const std::scoped_lock lock(shape.mutex_);
  return nature(shape) == Nature::unknown ? nullptr : shape.verdict_;
}

void Shapes::record(Shape& shape, VerdictPtr verdict, Time at, uint32_t edition) {
  const std::scoped_lock lock(shape.mutex_);
  shape.nature_ = nature_of(*verdict);
  shape.runs_user_code_ = verdict->runs_user_code;
  shape.verdict_ = std::move(verdict);
  shape.edition_ = edition;
  shape.checked_at_ = at;
}

void Shapes::confirm(Shape& shape, Time at) {
  if (shape.checked_at_.load() < at) shape.checked_at_ = at;
}

void Shapes::note_setting_names(const sql::Verdict& verdict) {
  const std::scoped_lock lock(mutex_);
  for (const auto* names : {&verdict.settings_read, &verdict.settings_written}) {
    for (const std::string& name : *names) {
      if (setting_names_.size() < kMostSettingNames && is_plain_name(name))
        setting_names_.insert(name);
    }
  }
}

std::set<std::string> Shapes::setting_names() {
  const std::scoped_lock lock(mutex_);
  return setting_names_;
}

void Shapes::list_homebodies(std::vector<metrics::Snapshot::Homebody>& list, size_t most) {
  std::vector<std::pair<uint64_t, ShapePtr>> counted;
  {
    const std::scoped_lock lock(mutex_);
    for (const Map* map : {&young_, &old_}) {
      for (const auto& [text, shape] : *map) {
        if (const uint64_t count = shape->times_home_) counted.emplace_back(count, shape);
      }
    }
  }
  std::ranges::sort(counted, std::greater());
  counted.resize(std::min(most, counted.size()));
  for (const auto& [count, shape] : counted) {
    const VerdictPtr known = verdict(*shape);
    list.push_back({.shape = sql::display(shape->text),
                    .reason = shape->home_reason_,
                    .explanation = known ? known->explanation : "",
                    .count = count});
  }
}

}  // namespace pgfan::relay
