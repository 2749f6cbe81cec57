#include "proxy/relay/unnamed.h"

namespace pgfan::relay {

using pool::Answer;

pool::Then UnnamedStatement::change(const pool::Conversation& home, StatementPtr statement) {
  if (!statement && !assumed_ && changes_ == 0) return nullptr;
  ++changes_;
  changed_in_ = home.segment();
  assumed_ = statement;
  return [this, statement = std::move(statement)](const Answer& answer) {
    // A message that cannot be read is refused before the old statement is dropped.
    const std::string_view code = answer.error.sqlstate();
    const bool unread =
        statement && !statement->shape && (code == "22021" || code == "22P05" || code == "08P01");
    if (answer.outcome != Answer::Outcome::skipped && !unread) {
      confirmed_ = answer.ok() ? statement : nullptr;
      on_home_ = confirmed_ != nullptr;
    }
    if (--changes_ == 0) assumed_ = confirmed_;
  };
}

void UnnamedStatement::define(StatementPtr statement) {
  assumed_ = confirmed_ = std::move(statement);
  on_home_ = false;
}

pool::Then UnnamedStatement::remember_description() const {
  if (!assumed_ || assumed_->result_type) return nullptr;
  return [statement = assumed_](const Answer& answer) {
    if (answer.ok()) statement->take_description(answer);
  };
}

}  // namespace pgfan::relay
