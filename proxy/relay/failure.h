#pragma once

#include <optional>

#include "pool/conversation.h"
#include "proxy/relay/outbox.h"

namespace pgfan::relay {

inline protocol::Error cancelled() {
  return protocol::Error::statement("57014", "canceling statement due to user request");
}

// Fails home's transaction as an error of the client's own would. With an error, the client gets it
// at that point.
inline void fail_home(pool::Conversation& home, Outbox& outbox,
                      std::optional<protocol::Error> error) {
  // The name is for whoever reads the server's log.
  home.describe({protocol::Target::kPortal, "pgfan fails the transaction for the statement above"},
                pool::Route::hidden,
                [&outbox, error = std::move(error)](const pool::Answer& answer) {
                  if (error && answer.outcome == pool::Answer::Outcome::failed) {
                    error->encode(outbox.buffer());
                  }
                });
}

}  // namespace pgfan::relay
