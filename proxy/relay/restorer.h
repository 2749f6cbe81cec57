#pragma once

#include <functional>

#include "proxy/relay/outbox.h"
#include "proxy/relay/statement.h"

namespace pgfan::relay {

// Parses a client's statement again on a home that lacks it, and fails the request that needs it
// if the result is no longer what the client was told.
class Restorer {
 public:
  explicit Restorer(Outbox& outbox) : outbox_(outbox) {}

  static void parse(pool::Conversation& home, std::string_view name, const Statement& statement,
                    pool::Then then);
  // `was_idle`: home was between transactions before the Parse.
  void verify(pool::Conversation& home, std::string_view name, const StatementPtr& statement,
              bool was_idle, std::function<void()> on_changed);
  // No request of the client may be sent.
  [[nodiscard]] bool verifying() const { return verifying_; }

  // The request that waits is a Describe, which gives the parameters even of a statement that no
  // longer parses.
  void set_describing(StatementPtr statement) { describing_ = std::move(statement); }
  // Call before an error of the restoring goes to the client.
  void announce_parameters();
  void on_drained() {
    verifying_ = false;
    describing_.reset();
  }

 private:
  Outbox& outbox_;
  StatementPtr describing_;
  bool verifying_ = false;
};

}  // namespace pgfan::relay
