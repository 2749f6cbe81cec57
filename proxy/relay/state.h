#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "metrics/labels.h"
#include "pool/backend.h"
#include "proxy/relay/shape.h"

namespace pgfan::relay {

// Ordinary custom settings, so the server gives them their scope, SHOW and RESET.
inline constexpr const char* kMaxFanout = "pgfan.max_fanout";
inline constexpr const char* kIndependent = "pgfan.independent";

// Values by name, as the hexadecimal of the server's own bytes so that no encoding can alter them.
// A custom setting that was never set has no value.
class Settings {
 public:
  void set(std::string_view name, std::string_view text);
  void set_encoded(const std::string& name, std::optional<std::string> value) {
    values_[name] = std::move(value);
  }
  void erase(const std::string& name) { values_.erase(name); }
  [[nodiscard]] bool has(const std::string& name) const { return values_.contains(name); }
  // Empty if it has no value.
  [[nodiscard]] std::string text(const std::string& name) const;
  [[nodiscard]] const auto& values() const { return values_; }

  // Equal for equal settings, and empty for none.
  [[nodiscard]] std::string fingerprint() const;
  enum class Scope : uint8_t { transaction, session };
  // Applies them and reads them back; its value is "t" if all match.
  [[nodiscard]] protocol::Command command(Scope scope) const;

 private:
  std::map<std::string, std::optional<std::string>> values_;
};

// What home said about its session at one moment.
struct Reading {
  // All that a helper must match.
  Settings mirrored;
  // Those that differ from a fresh backend's.
  Settings changed;
  std::set<std::string> temporary_names;
  // A temporary table inherits from another, whose readers on other sessions would miss its rows.
  bool temporary_child = false;
  // A setting was changed that only a superuser could apply again, and the role is none.
  bool privileged = false;

  std::string isolation;
  // now(), in seconds since 1970.
  std::string clock;
  // Empty unless exported.
  std::string snapshot;
  bool wrote = false;
  std::string max_fanout;
  bool independent = false;

  // The statement could name something that only home can see.
  [[nodiscard]] bool shadows(const sql::Verdict& verdict) const;
};

// Asks home for the state of its session. Asking is exact, where watching SET would miss what
// functions do; but custom settings can only be asked for by name, so their names are collected.
class SessionState {
 public:
  static constexpr size_t kMostNames = 256;

  void note_written(const std::string& name) { note(name); }
  void note_read(const sql::Verdict& verdict);
  [[nodiscard]] bool has_named(const std::string& name) const {
    return !names_.empty() && names_.contains(name);
  }
  // Some name could not be kept, so no reading is complete.
  [[nodiscard]] bool overflowed() const { return overflowed_; }

  // A statement has been sent that may change the session.
  void disturb() {
    scan_.reset();
    ++version_;
    unstable_ = true;
  }
  // A transaction or savepoint has ended, and taken its changes with it.
  void on_transaction_end(bool outermost) {
    if (unstable_) disturb();
    unstable_ = unstable_ && !outermost;
  }
  // Equal as long as the session is known not to have changed.
  [[nodiscard]] uint32_t version() const { return version_; }

  // `done` gets null if home failed. Home must be drained, and this object outlive its answer.
  using Done = std::function<void(std::shared_ptr<const Reading>)>;
  void ask(pool::Conversation& home, pool::Route route, const std::string& role,
           bool export_snapshot, Done done);

 private:
  struct Use {
    bool read = false;
  };

  Use* note(const std::string& name);
  void take_named(const protocol::Rows& rows, const std::string& role, Reading& reading) const;

  std::map<std::string, Use> names_;
  // The costly half of a reading, kept until the session is disturbed.
  std::shared_ptr<const protocol::Rows> scan_;
  uint32_t version_ = 0;
  bool unstable_ = false;
  bool overflowed_ = false;
};

// Takes an earlier client's settings off a backend. If that fails, the backend is lost.
void wipe_settings(pool::Backend& backend, const Shapes& shapes);
// Whether a backend may have settings that its residue does not show, left by anyone but `client`.
bool is_stained(const pool::Backend& backend, const Shapes& shapes, uint64_t client = 0);
// Plans cached inside functions keep the constants that they folded under other settings.
void discard_foreign_plans(pool::Backend& backend, const std::string& fingerprint);

}  // namespace pgfan::relay
