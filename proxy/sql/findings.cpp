#include "proxy/sql/findings.h"

#include <fmt/core.h>

#include "proxy/sql/lexer.h"
#include "proxy/sql/literals.h"

namespace pgfan::sql {
namespace {

// Each is asked for with every probe of the session.
constexpr size_t kMaxSettings = 256;

// Empty if it is computed.
std::string setting_of(const Call& call) {
  return is_setting_name(call.first_argument) ? lowered(call.first_argument) : "";
}

std::vector<std::string> listed(const std::set<std::string>& names) {
  return {names.begin(), names.end()};
}

}  // namespace

void Findings::add_code(const Uses& uses, const Place& place) {
  if (uses.obstacle) obstruct(uses.obstacle->reason, uses.obstacle->words, place);
  add_effects(uses.effects, place);
  open_names_.insert(uses.open_names.begin(), uses.open_names.end());
  add_settings_written(uses.settings_written, place);
  if (uses.obstacle && uses.obstacle->reason == Reason::write) may_write(place);
  if (uses.catches_timeouts && catcher_.empty()) catcher_ = place.subject;
  if (uses.resolves_values) verdict_.resolves_values = true;
  const bool in_text = place.depth == Depth::text;
  if (uses.reads_clock) {
    use_clock(in_text && uses.clock_in_reach ? ClockUse::in_text : ClockUse::hidden);
  }
  // The statement's own literals are not in its shape: Marks tells of them.
  if (uses.has_clock_literal && !in_text) use_clock(ClockUse::hidden);
}

void Findings::add_call(const Entry& function, const Call& call, bool clock_in_reach,
                        const Place& place) {
  for (const std::string& name : library_settings(function)) settings_read_.insert(name);
  const auto refuse = [&](Reason reason, std::string_view which, const Effects& effects) {
    obstruct(reason, fmt::format("calls {}(), which {}", function.name, which), place);
    add_effects(effects, place);
    if (FunctionRow{function}.is_volatile()) may_write(place);
  };
  switch (behaviour_of(function)) {
    case Behaviour::pure:
      break;
    case Behaviour::transaction_clock:
      use_clock(clock_in_reach ? ClockUse::in_text : ClockUse::hidden);
      break;
    case Behaviour::hidden_clock:
      use_clock(ClockUse::hidden);
      break;
    case Behaviour::opens_table:
      verdict_.locks_late = true;
      [[fallthrough]];
    case Behaviour::resolves_values:
      verdict_.resolves_values = true;
      break;
    case Behaviour::reads_setting:
      add_setting_read(call, place);
      break;
    case Behaviour::changes_setting:
      refuse(Reason::session_state, "changes a setting", {});
      add_setting_change(call, place);
      break;
    case Behaviour::changes_data:
      refuse(Reason::volatile_function, "is VOLATILE", {});
      if (function.name.starts_with("lo")) add_table("pg_largeobject", kUpdate, place);
      break;
    case Behaviour::session_lock:
      refuse(Reason::session_state, "works on the session's advisory locks",
             {.changes_session_objects = true});
      break;
    case Behaviour::sequence_state:
      refuse(Reason::session_state, "reads what this session drew from a sequence",
             {.reads_sequence_state = true});
      break;
    case Behaviour::statement_bound:
      refuse(Reason::session_state, "depends on the message that it comes in",
             {.reads_statement = true});
      break;
    case Behaviour::session_bound:
      // information_schema uses it only to leave out the temporary tables of other sessions.
      if (place.builtin && function.name == "pg_my_temp_schema") {
        verdict_.resolves_values = true;
        break;
      }
      refuse(Reason::session_state, "depends on the connection that it runs on",
             {.reads_session = true});
      break;
    case Behaviour::runs_sql:
      refuse(Reason::dynamic_sql, "runs code that its arguments choose", {.opaque = true});
      add_settings_written(custom_settings_in(call.first_argument), place);
      break;
    case Behaviour::unknown:
      refuse(Reason::volatile_function,
             "is compiled code that may do anything; list it in fanout.safe_functions if it only"
             " reads",
             {.opaque = true});
      add_settings_written(library_settings(function), place);
      break;
  }
}

void Findings::add_volatile_call(const Entry& function, const Place& place) {
  obstruct(Reason::volatile_function,
           fmt::format("calls {}(), which is VOLATILE; declare it STABLE if it only reads",
                       function.name),
           place);
  may_write(place);
}

void Findings::may_write(const Place& place) {
  if (kind_ == Kind::read && !place.trusted) kind_ = Kind::write;
}

void Findings::add_set_clause(const std::string& setting, const Place& place) {
  if (!is_custom_setting(setting) || is_library_setting(setting) || place.trusted) return;
  // From then on it reads as empty, and no longer as NULL, on that backend alone.
  obstruct(Reason::session_state, fmt::format("has a SET clause for {}", setting), place);
  add_effects({.sets_local = true}, place);
  settings_written_.insert(setting);
}

void Findings::add_setting_read(const Call& call, const Place& place) {
  const std::string name = setting_of(call);
  if (is_custom_setting(name) || name == "application_name") {
    settings_read_.insert(name);
  } else if (std::ranges::count(kMirroredSettings, name) == 0 && !is_fixed_setting(name)) {
    obstruct(Reason::session_state,
             name.empty() ? "reads a setting whose name is computed; give the name as a constant"
                          : "reads a built-in setting that helpers do not copy",
             place);
    add_effects({.reads_session = true}, place);
  }
}

void Findings::add_setting_change(const Call& call, const Place& place) {
  const std::string name = setting_of(call);
  const bool lasts = !call.is_local.value_or(false);
  add_effects({.sets_session = lasts,
               .sets_local = call.is_local.value_or(true),
               .sets_unknown_name = lasts && name.empty()},
              place);
  if (is_custom_setting(name)) add_settings_written({name}, place);
}

void Findings::add_settings_written(const std::vector<std::string>& names, const Place& place) {
  if (!place.trusted) settings_written_.insert(names.begin(), names.end());
}

void Findings::add_table(const std::string& name, Access access, const Place& place) {
  if (place.depth == Depth::routine) verdict_.locks_late = true;
  (writes(access) && !place.trusted ? tables_written_ : tables_read_).insert(name);
}

void Findings::add_builtin_type(Oid type, TypeRole role) {
  if (is_name_type(type)) verdict_.resolves_values = true;
  if (type == kTimeTz && role != TypeRole::passed) use_clock(ClockUse::hidden);
}

void Findings::obstruct(Reason reason, std::string_view words, const Place& place) {
  if (place.trusted || !verdict_.explanation.empty()) return;
  verdict_.reason = reason;
  verdict_.explanation = fmt::format("{} {}", place.subject, words);
}

void Findings::lose_sight(Reason reason, std::string_view words, const Place& place) {
  obstruct(reason, words, place);
  add_effects({.opaque = true}, place);
  if (!place.trusted) kind_ = Kind::other;
}

void Findings::add_effects(const Effects& effects, const Place& place) {
  if (!place.trusted) {
    verdict_.effects |= effects;
  } else if (effects.opaque) {
    // The names that it looks up are unknown, so any could be a temporary object's.
    verdict_.resolves_values = true;
  }
}

Verdict Findings::finish() && {
  // Trust does not lift this: the error is pgfan's doing, which whoever vouched could not foresee.
  if (!catcher_.empty() && verdict_.locks_late) {
    obstruct(Reason::session_state,
             "catches errors that a helper raises when it meets a lock; name the conditions that it"
             " should catch",
             {.subject = catcher_});
  }
  if (settings_read_.size() > kMaxSettings || settings_written_.size() > kMaxSettings) {
    lose_sight(Reason::unparsed, "names too many settings", {});
    verdict_.effects.sets_unknown_name = true;
    settings_read_.clear();
    settings_written_.clear();
  }
  const bool obstructed = !verdict_.explanation.empty();
  verdict_.kind = kind_ == Kind::read && obstructed ? Kind::other : kind_;
  verdict_.open_names = listed(open_names_);
  verdict_.settings_read = listed(settings_read_);
  verdict_.settings_written = listed(settings_written_);
  verdict_.tables_read = listed(tables_read_);
  verdict_.tables_written = listed(tables_written_);
  return std::move(verdict_);
}

Verdict Findings::abandon() && {
  lose_sight(Reason::unparsed, "reaches too many objects to analyse", {});
  return std::move(*this).finish();
}

}  // namespace pgfan::sql
