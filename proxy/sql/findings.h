#pragma once

#include <algorithm>
#include <set>
#include <string>

#include "proxy/sql/builtins.h"
#include "proxy/sql/uses.h"

namespace pgfan::sql {

enum class Depth : uint8_t {
  text,        // the statement's own
  definition,  // of a view, policy or the like, which is planned with the statement
  routine,     // in a function or DO block, which runs only once the statement executes
};

// Where a piece of code stands.
struct Place {
  // As an explanation names it: "view report".
  std::string subject = "the statement";
  Depth depth = Depth::text;
  // Inside one of fanout.safe_functions. Nothing there makes a barrier or an effect, but helpers
  // still need the settings and the clock that it reads.
  bool trusted = false;
  // Inside one of the server's own views.
  bool builtin = false;

  [[nodiscard]] Place enter(std::string inner) const {
    return {std::move(inner), std::max(depth, Depth::definition), trusted, builtin};
  }
  [[nodiscard]] Place enter_routine(std::string inner) const {
    return {std::move(inner), Depth::routine, trusted, builtin};
  }
};

// Gathers a verdict from what is found in all the code that a statement reaches. It copies
// what it keeps. The first obstacle gives the explanation.
class Findings {
 public:
  explicit Findings(Kind kind_of_statement) : kind_(kind_of_statement) {}

  // What the code does by itself.
  void add_code(const Uses& uses, const Place& place);
  // `clock_in_reach`: whether with_clock() replaces this call, should it be one of now().
  void add_call(const Entry& function, const Call& call, bool clock_in_reach, const Place& place);
  void add_volatile_call(const Entry& function, const Place& place);
  void add_set_clause(const std::string& setting, const Place& place);
  void add_table(const std::string& name, Access access, const Place& place);
  void add_builtin_type(Oid type, TypeRole role);
  void run_user_code() { verdict_.runs_user_code = true; }
  void meet_namesakes() { verdict_.has_namesakes = true; }
  void lock_late() { verdict_.locks_late = true; }

  void obstruct(Reason reason, std::string_view words, const Place& place);
  // For code that cannot be seen, and so must not run on another backend either.
  void lose_sight(Reason reason, std::string_view words, const Place& place);

  // All but the stamp.
  Verdict finish() &&;
  // For a walk that was cut short.
  Verdict abandon() &&;

 private:
  void use_clock(ClockUse use) { verdict_.clock = std::max(verdict_.clock, use); }
  void may_write(const Place& place);
  void add_effects(const Effects& effects, const Place& place);
  void add_setting_read(const Call& call, const Place& place);
  void add_settings_written(const std::vector<std::string>& names, const Place& place);
  void add_setting_change(const Call& call, const Place& place);

  Kind kind_;
  Verdict verdict_;
  // The subject of the first code with a handler that would catch a lock timeout.
  std::string catcher_;
  std::set<std::string> open_names_;
  std::set<std::string> settings_read_;
  std::set<std::string> settings_written_;
  std::set<std::string> tables_read_;
  std::set<std::string> tables_written_;
};

}  // namespace pgfan::sql
