#include "proxy/relay/state.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>

#include <algorithm>

namespace pgfan::relay {
namespace {

// These run inside the client's transaction, under its search path and role. So every name is
// qualified, and nothing is asked that needs a privilege.

constexpr std::string_view kAskNamed = R"(
select n, pg_catalog.encode(pg_catalog.convert_to(pg_catalog.current_setting(n, true), 'SQL_ASCII'), 'hex')
from pg_catalog.unnest($1::pg_catalog.text[]) n
union all values
 ('?clock', extract(epoch from pg_catalog.now())::pg_catalog.text),
 ('?wrote', pg_catalog.pg_current_xact_id_if_assigned()::pg_catalog.text),
 ('?snapshot', case when $2::pg_catalog.bool
   and pg_catalog.texteq(pg_catalog.current_setting('transaction_isolation'), 'repeatable read')
   and pg_catalog.texteq(pg_catalog.current_setting('max_prepared_transactions'), '0')
   then pg_catalog.pg_export_snapshot() end))";

constexpr std::string_view kAskChanged = R"(
select name, pg_catalog.encode(pg_catalog.convert_to(pg_catalog.current_setting(name), 'SQL_ASCII'), 'hex'),
 pg_catalog.textne(context, 'user')
from pg_catalog.pg_show_all_settings() where pg_catalog.texteq(source, 'session')
union all
select '?temporary', pg_catalog.encode(pg_catalog.textsend((pg_catalog.pg_identify_object(classid, objid, 0)).name), 'hex'),
 exists (select from pg_catalog.pg_inherits where inhrelid operator(pg_catalog.=) objid)
from pg_catalog.pg_depend where refclassid operator(pg_catalog.=) 2615::pg_catalog.oid
 and refobjid operator(pg_catalog.=) pg_catalog.pg_my_temp_schema())";

// These belong to one transaction, or are kept track of by other means.
bool stays_behind(const std::string& name) {
  return name == "transaction_isolation" || name == "transaction_read_only" ||
         name == "transaction_deferrable" || name == "application_name";
}

std::string unquoted(std::string name) {
  if (name.size() < 2 || name.front() != '"') return name;
  return absl::StrReplaceAll(name.substr(1, name.size() - 2), {{"\"\"", "\""}});
}

bool is_true(const std::string& text) {
  bool value = false;
  return absl::AsciiStrToLower(text) == "on" || (absl::SimpleAtob(text, &value) && value);
}

void take_changed(const protocol::Rows& rows, bool superuser, Reading& reading) {
  for (const protocol::Row& row : rows) {
    const std::string name = absl::AsciiStrToLower(row.at(0).value_or(""));
    const bool flagged = row.at(2) == "t";
    if (name == "?temporary") {
      reading.temporary_names.insert(unquoted(absl::HexStringToBytes(row[1].value_or(""))));
      reading.temporary_child = reading.temporary_child || flagged;
    } else if (!stays_behind(name)) {
      reading.changed.set_encoded(name, row[1]);
      reading.mirrored.set_encoded(name, row[1]);
      reading.privileged = reading.privileged || (flagged && !superuser);
    }
  }
}

}  // namespace

bool Reading::shadows(const sql::Verdict& verdict) const {
  if (temporary_names.empty()) return false;
  return temporary_child || verdict.resolves_values || verdict.effects.opaque ||
         std::ranges::any_of(verdict.open_names,
                             [this](const auto& name) { return temporary_names.contains(name); });
}

SessionState::Use* SessionState::note(const std::string& name) {
  if (names_.contains(name) || (names_.size() < kMostNames && is_plain_name(name))) {
    return &names_[name];
  }
  overflowed_ = true;
  return nullptr;
}

void SessionState::note_read(const sql::Verdict& verdict) {
  for (const std::string& name : verdict.settings_read) {
    if (Use* use = note(name)) use->read = true;
  }
}

void SessionState::ask(pool::Backend& home, pool::Route route, bool export_snapshot, Done done) {
  if (!scan_) {
    home.conversation.run({std::string(kAskChanged)}, route, [this](pool::Answer& answer) {
      if (answer.ok()) scan_ = std::make_shared<const protocol::Rows>(std::move(answer.rows));
    });
  }
  std::vector<std::string> names = {"transaction_isolation", "lock_timeout", "transaction_timeout",
                                    kMaxFanout, kIndependent};
  names.insert(names.end(), sql::kMirroredSettings.begin(), sql::kMirroredSettings.end());
  for (const auto& [name, use] : names_) names.push_back(name);
  // The statement sent right behind this may disturb the session before the answer is in.
  home.conversation.run(
      {std::string(kAskNamed), {array_literal(names), export_snapshot ? "t" : "f"}}, route,
      [this, &home, done = std::move(done), kept = scan_,
       version = version_](const pool::Answer& answer) {
        const auto scan = kept ? kept : scan_;
        if (version != version_) scan_.reset();
        if (!answer.ok() || !scan) return done(nullptr);
        auto reading = std::make_shared<Reading>();
        take_named(answer.rows, home.login_role, *reading);
        take_changed(*scan, superuser_, *reading);
        // What passes for a read could be a temporary view that changes the session.
        if (!reading->temporary_names.empty()) scan_.reset();
        done(std::move(reading));
      });
}

void SessionState::take_named(const protocol::Rows& rows, const std::string& login_role,
                              Reading& reading) const {
  Settings named;
  for (const protocol::Row& row : rows) {
    const std::string name = row.at(0).value_or("");
    const std::optional<std::string>& value = row.at(1);
    if (name == "?clock") {
      reading.clock = value.value_or("");
    } else if (name == "?wrote") {
      reading.wrote = value.has_value();
    } else if (name == "?snapshot") {
      reading.snapshot = value.value_or("");
    } else {
      named.set_encoded(name, value);
    }
  }
  reading.isolation = named.text("transaction_isolation");
  reading.max_fanout = named.text(kMaxFanout);
  reading.independent = is_true(named.text(kIndependent));
  named.erase("transaction_isolation");

  for (const auto& [name, value] : named.values()) {
    const auto custom = names_.find(name);
    const bool is_custom = custom != names_.end() && !stays_behind(name);
    const bool is_set = value && !value->empty();
    // A helper never loses a custom setting again, so it gets only those that may matter.
    const bool is_read = custom != names_.end() && custom->second.read;
    if (is_read || (!name.starts_with("pgfan.") && (!is_custom || is_set))) {
      reading.mirrored.set_encoded(name, value);
    }
    const bool switched = (name == "role" && named.text(name) != login_role) ||
                          (name == "session_authorization" && named.text(name) != user_);
    // Empty is also what another client's value leaves behind.
    const bool is_own = is_custom && value && (is_set || custom->second.written);
    if (switched || is_own) reading.changed.set_encoded(name, value);
  }
}

}  // namespace pgfan::relay
