#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "pool/backend.h"
#include "proxy/relay/settings.h"
#include "proxy/relay/shape.h"

namespace pgfan::relay {

// Ordinary custom settings, so the server gives them their scope, SHOW and RESET.
inline constexpr const char* kMaxFanout = "pgfan.max_fanout";
inline constexpr const char* kIndependent = "pgfan.independent";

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

  // Of the role that the client logged in with.
  SessionState(const std::string& user, bool superuser) : user_(user), superuser_(superuser) {}

  void note_written(const std::string& name) {
    if (Use* use = note(name)) use->written = true;
  }
  void note_read(const sql::Verdict& verdict);
  [[nodiscard]] bool has_named(std::string_view name) const { return names_.contains(name); }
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
  void ask(pool::Backend& home, pool::Route route, bool export_snapshot, Done done);

 private:
  struct Use {
    bool read = false;
    bool written = false;
  };

  Use* note(const std::string& name);
  void take_named(const protocol::Rows& rows, const std::string& login_role,
                  Reading& reading) const;

  const std::string& user_;
  std::map<std::string, Use, std::less<>> names_;
  // The costly half of a reading, kept until the session is disturbed.
  std::shared_ptr<const protocol::Rows> scan_;
  uint32_t version_ = 0;
  const bool superuser_;
  bool unstable_ = false;
  bool overflowed_ = false;
};

}  // namespace pgfan::relay
