#pragma once

#include <vector>

#include "proxy/relay/context.h"
#include "proxy/relay/state.h"
#include "proxy/relay/statement.h"

namespace pgfan::relay {

// What the statements given to home may have done, going by their verdicts.
class Footprint {
 public:
  // Beyond this many shapes without a fresh verdict, the worst is assumed.
  static constexpr size_t kMostUnsure = 256;

  // Since the marks were last taken.
  struct Marks {
    sql::Effects effects;
    // Something may have called nextval.
    bool wrote = false;
    // currval or lastval was the first thing asked, so it is meant to outlast transactions.
    bool began_with_sequence_read = false;
    bool discarded_all = false;
  };

  Footprint(Context& context, SessionState& state) : context_(context), state_(state) {}

  void add(const Statement& statement);
  void note_discard() { marks_.discarded_all = true; }
  // Call on each reply that may acknowledge a commit, before it goes to the client.
  void publish();
  // The transaction is over, and nothing further has been sent.
  void on_idle();

  // Those whose verdict was missing or not fresh. Their effects are not yet among the marks.
  [[nodiscard]] const std::vector<ShapePtr>& unsure() const { return unsure_; }
  // Counts the unsure by what is known of them now.
  Marks take_marks();

 private:
  void add_effects(const sql::Verdict* verdict);
  void add_unsure(const ShapePtr& shape);

  Context& context_;
  SessionState& state_;
  std::vector<ShapePtr> unsure_;
  // Only while writes are logged.
  std::unique_ptr<WriteSet> written_;
  ShapePtr first_unsure_;
  Marks marks_;
  bool any_ = false;
  bool may_be_ddl_ = false;
  // Something may have been written before a reload turned the log on.
  bool unlogged_ = false;
};

}  // namespace pgfan::relay
