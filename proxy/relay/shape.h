#pragma once

#include <absl/container/flat_hash_map.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "metrics/snapshot.h"
#include "proxy/sql/verdict.h"

namespace pgfan::relay {

using VerdictPtr = std::shared_ptr<const sql::Verdict>;

// A setting's name that needs no quotes in an array literal, and is the same in every encoding.
bool is_plain_name(const std::string& name);

// What a verdict comes to, readable without a lock.
enum class Nature : uint8_t {
  unknown,
  read,
  // A write that leaves nothing in the session and reads nothing from it.
  plain_write,
  other,
};

// What has been learnt about all statements that differ only in their constants. Any thread.
class Shape {
 public:
  static constexpr Duration kUnseen{-1};

  explicit Shape(std::string_view shape_text) : text(shape_text) {}

  // How long the server takes over it, or kUnseen.
  [[nodiscard]] Duration expected() const { return time.load(std::memory_order_relaxed); }
  void observe(Duration took);
  void stayed_home(metrics::HomeReason reason);
  // The last such reason.
  [[nodiscard]] std::optional<metrics::HomeReason> home_reason() const {
    return times_home_ > 0 ? std::optional(home_reason_.load()) : std::nullopt;
  }

  const std::string text;
  std::atomic<Duration> time = kUnseen;
  // The part of that which cannot overlap, as last seen.
  std::atomic<Duration> bind_time = Duration::zero();

 private:
  friend class Shapes;
  std::atomic<Nature> nature_ = Nature::unknown;
  std::atomic<bool> runs_user_code_ = false;
  std::atomic<uint32_t> edition_ = 0;
  std::atomic<Time> checked_at_ = Time{};
  std::atomic<uint64_t> times_home_ = 0;
  std::atomic<metrics::HomeReason> home_reason_ = metrics::HomeReason::unplanned;
  mutable std::mutex mutex_;
  VerdictPtr verdict_;
};

using ShapePtr = std::shared_ptr<Shape>;

// The shapes of one database and their verdicts. Any thread.
class Shapes {
 public:
  // Where no helper checks a verdict as it runs, it is trusted for so long after a check.
  static constexpr Duration kTrust = std::chrono::seconds(1);
  static constexpr size_t kLongestShape = size_t{256} << 10U;
  // Of text and bookkeeping. What was not used while half of it filled up is dropped.
  static constexpr size_t kCapacity = size_t{64} << 20U;

  // Null for a shape too long to keep.
  ShapePtr intern(std::string_view text);

  [[nodiscard]] Nature nature(const Shape& shape) const {
    return shape.edition_ == edition_ ? shape.nature_.load() : Nature::unknown;
  }
  // Null if unknown.
  [[nodiscard]] VerdictPtr verdict(const Shape& shape) const;
  // No DDL has passed through pgfan since the verdict was checked.
  [[nodiscard]] bool undisturbed(const Shape& shape) const {
    return shape.checked_at_.load() > ddl_at_.load();
  }
  [[nodiscard]] bool fresh(const Shape& shape, Time now) const {
    return undisturbed(shape) && shape.checked_at_.load() > now - kTrust;
  }

  // Replacing a function is the one common change that gives a statement new effects. So before a
  // backend changes hands, such a verdict is checked however fresh it is.
  static bool runs_user_code(const Shape& shape) { return shape.runs_user_code_; }
  // Counts the verdicts found to be out of date. Each may have let a change of settings go unseen.
  [[nodiscard]] uint32_t surprises() const { return surprises_; }

  [[nodiscard]] uint32_t edition() const { return edition_; }
  // `edition` is as it was when the analysis began. `at` is a time before the catalog was read;
  // Time::max() if the verdict rests on no row.
  static void record(Shape& shape, VerdictPtr verdict, Time at, uint32_t edition);
  static void confirm(Shape& shape, Time at);
  void forget(Shape& shape) {
    shape.nature_ = Nature::unknown;
    ++surprises_;
  }
  void forget_all() { ++edition_; }
  void note_ddl(Time at) { ddl_at_ = at; }

  // The first custom settings that verdicts have named. Unreadable code may have set any of them.
  static constexpr size_t kMostSettingNames = 64;
  void note_setting_names(const sql::Verdict& verdict);
  std::set<std::string> setting_names();

  void list_homebodies(std::vector<metrics::Snapshot::Homebody>& list, size_t most);

 private:
  // Keys point into the shapes.
  using Map = absl::flat_hash_map<std::string_view, ShapePtr>;

  std::atomic<uint32_t> edition_ = 0;
  std::atomic<uint32_t> surprises_ = 0;
  std::atomic<Time> ddl_at_ = Time{};
  std::mutex mutex_;
  std::set<std::string> setting_names_;
  Map young_;
  Map old_;
  size_t young_size_ = 0;
};

}  // namespace pgfan::relay
