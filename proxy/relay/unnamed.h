#pragma once

#include "proxy/relay/statement.h"

namespace pgfan::relay {

// A client's unnamed statement, and whether home has it. It must outlive the Thens that it gives.
class UnnamedStatement {
 public:
  // As it will be if all that was sent succeeds. Null if there is none.
  [[nodiscard]] const StatementPtr& assumed() const { return assumed_; }
  // Whether a request sent now is sure to meet it, or else to be skipped.
  [[nodiscard]] bool is_on(const pool::Conversation& home) const {
    return changes_ > 0 ? changed_in_ == home.segment() : on_home_;
  }
  // It could not be parsed again elsewhere.
  [[nodiscard]] bool is_tied() const { return assumed_ && assumed_->text_unknown; }
  void set_on_home(bool on_home) { on_home_ = on_home; }

  // For a request about to be sent that replaces it, or with null destroys it.
  pool::Then change(const pool::Conversation& home, StatementPtr statement);
  // For a change that home has had no part in.
  void define(StatementPtr statement);
  // For a Describe of it, which is worth remembering.
  [[nodiscard]] pool::Then remember_description() const;

 private:
  StatementPtr assumed_;
  StatementPtr confirmed_;
  // The segment of the last change, and how many are unanswered.
  uint64_t changed_in_ = 0;
  int changes_ = 0;
  bool on_home_ = false;
};

}  // namespace pgfan::relay
