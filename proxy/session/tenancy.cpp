#include "proxy/session/tenancy.h"

#include "proxy/relay/residue.h"

namespace pgfan::session {
namespace {

using metrics::PinReason;
using pool::Answer;
using pool::Route;

constexpr std::string_view kAskPins = R"(
select exists (select from pg_catalog.pg_listening_channels()),
 exists (select from pg_catalog.pg_lock_status() where pg_catalog.texteq(locktype, 'advisory')
  and pid operator(pg_catalog.=) pg_catalog.pg_backend_pid()),
 exists (select from pg_catalog.pg_cursor() where is_holdable),
 exists (select from pg_catalog.pg_prepared_statement() where not pg_catalog.starts_with(name, $1)))";

// In the order of the columns above.
constexpr std::array kPins = {PinReason::listen, PinReason::advisory_lock, PinReason::held_cursor,
                              PinReason::sql_prepare};

}  // namespace

Tenancy::~Tenancy() {
  set_pin(std::nullopt);
  if (candidate_ != nullptr) context_.host.give_back(*candidate_, pool::Return::close);
}

void Tenancy::set_pin(std::optional<PinReason> pin) {
  if (pin == pin_) return;
  if (pin_) context_.metrics.pinned_clients[*pin_].Decrement();
  pin_ = pin;
  if (pin_) context_.metrics.pinned_clients[*pin_].Increment();
}

// The server may shorten a name or replace parts of it, so it is not read back.
void Tenancy::rename(pool::Backend& home) {
  home.application_name = relay_.reported.application_name();
  home.conversation.run(
      {"select pg_catalog.set_config('application_name', $1, false)", {home.application_name}},
      Route::hidden);
}

void Tenancy::move_in(pool::Backend& home) {
  pool::Conversation& conversation = home.conversation;
  pool::Residue& residue = home.residue;
  const relay::Shapes& shapes = context_.database.shapes;
  const bool fits =
      residue.settings == fingerprint_ && !relay::is_stained(home, shapes, context_.client);
  const Fit refusal = residue.last_client == 0 ? Fit::new_one_refuses : Fit::used_one_refuses;
  if (!fits) relay::wipe_settings(home, shapes);
  residue.surprises = shapes.surprises();
  const bool wiped = !conversation.drained();
  relay::discard_foreign_plans(home, fingerprint_);
  relay::discard_foreign_sequences(home, sequence_loan_);
  residue.last_client = context_.client;

  const bool renamed = home.application_name != relay_.reported.application_name();
  if (!wiped && !renamed && (fits || !settings_)) {
    relay_.attach(home);
    stage_ = Stage::lent;
    return;
  }
  relay::Settings settings = settings_ && !fits ? *settings_ : relay::Settings();
  if (renamed) rename(home);
  fit_ = settings.values().empty() ? Fit::fits : refusal;
  if (fit_ != Fit::fits) {
    conversation.run(settings.command(relay::Settings::Scope::session), Route::hidden,
                     [this](const Answer& answer) {
                       if (answer.value() == "t") fit_ = Fit::fits;
                     });
  }
  if (!conversation.synced()) conversation.sync(Route::hidden);
  residue.settings = fingerprint_;
  candidate_ = &home;
  stage_ = Stage::dressing;
}

// The client's statements wait for this, or a failure would have them run under other settings.
bool Tenancy::finish_dressing() {
  const pool::Conversation& conversation = candidate_->conversation;
  if (!conversation.drained() && !conversation.lost()) return false;
  pool::Backend& home = *std::exchange(candidate_, nullptr);
  if (fit_ == Fit::fits && !conversation.lost()) {
    refusals_ = 0;
    relay_.attach(home);
    stage_ = Stage::lent;
  } else {
    if (fit_ == Fit::new_one_refuses && !conversation.lost()) ++refusals_;
    context_.host.give_back(home, pool::Return::close);
    stage_ = Stage::homeless;
  }
  return true;
}

void Tenancy::settle() {
  if (relay_.footprint.unsure().empty()) return weigh_marks();
  inquiry_ = std::make_unique<relay::Inquiry>(context_, relay_.footprint.unsure(), relay_.home());
  stage_ = Stage::inquiring;
}

void Tenancy::weigh_marks() {
  pool::Backend& home = *relay_.home();
  const relay::Footprint::Marks marks = relay_.footprint.take_marks();
  const sql::Effects& did = marks.effects;
  if (did.opaque) {
    for (const auto& name : context_.database.shapes.setting_names())
      relay_.state.note_written(name);
  }
  if (marks.discarded_all) lasting_pin_.reset();
  if (marks.began_with_sequence_read) lasting_pin_ = PinReason::sequence_value;
  if (did.sets_unknown_name || relay_.state.overflowed()) lasting_pin_ = PinReason::unknown_state;
  if (marks.wrote) {
    constexpr unsigned kLoanBits = 24;
    const uint64_t loan = (sequence_loan_ + 1) % (uint64_t{1} << kLoanBits);
    home.residue.sequence_loan = sequence_loan_ = (context_.client << kLoanBits) | loan;
  }
  const bool may_have_set = did.sets_session || did.sets_unknown_name || did.opaque;
  home.residue.stained = home.residue.stained || may_have_set || did.sets_local;

  const bool concealed = relay_.prepared.aliases.conceal(home.conversation);
  if (may_have_set || did.changes_session_objects || concealed ||
      home.conversation.may_owe_ready() || found_pin_ == PinReason::unknown_state) {
    return ask();
  }
  move_out();
}

void Tenancy::ask() {
  pool::Conversation& home = relay_.conversation();
  auto reading = std::make_shared<std::shared_ptr<const relay::Reading>>();
  // RESET goes back to the name under which the backend logged in, which may be another client's.
  if (relay_.home()->application_name != relay_.reported.application_name()) rename(*relay_.home());
  relay_.state.disturb();
  relay_.state.ask(*relay_.home(), Route::hidden, false,
                   [reading](auto answer) { *reading = std::move(answer); });
  home.run({std::string(kAskPins), {std::string(pool::kOwnPrefix)}}, Route::hidden,
           [this, reading](const Answer& answer) {
             found_pin_ = PinReason::unknown_state;
             if (!answer.ok() || !*reading) return;
             const relay::Reading& found = **reading;
             fingerprint_ = relay_.home()->residue.settings = found.changed.fingerprint();
             settings_ =
                 fingerprint_.empty() ? nullptr : std::make_unique<relay::Settings>(found.changed);
             if (!found.privileged) found_pin_.reset();
             for (size_t column = 0; column < kPins.size(); ++column) {
               if (answer.rows.at(0).at(column) == "t") found_pin_ = kPins.at(column);
             }
             if (!found.temporary_names.empty()) found_pin_ = PinReason::temporary_object;
           });
  home.sync(Route::hidden);
  stage_ = Stage::asking;
}

void Tenancy::move_out() {
  std::optional<PinReason> pin = found_pin_ ? found_pin_ : lasting_pin_;
  if (!pin && relay_.prepared.unnamed.is_tied()) pin = PinReason::sql_prepare;
  set_pin(pin);
  stage_ = pin_ ? Stage::lent : Stage::homeless;
  if (pin_) return context_.host.set_slow(false);
  context_.host.give_back(relay_.detach(), pool::Return::as_is);
}

bool Tenancy::advance() {
  if (stage_ == Stage::dressing) return finish_dressing();
  if (stage_ == Stage::inquiring) {
    if (!inquiry_->advance() || !relay_.conversation().drained()) return false;
    inquiry_.reset();
    weigh_marks();
  }
  if (stage_ == Stage::asking) {
    if (!relay_.conversation().drained()) return false;
    move_out();
  }
  return true;
}

}  // namespace pgfan::session
