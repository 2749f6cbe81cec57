#pragma once

#include <cstdint>
#include <string>

#include "pool/conversation.h"
#include "pool/statement_cache.h"

namespace pgfan::pool {

// What earlier loans have left in a backend's session. Empty after login and after DISCARD ALL.
struct Residue {
  // The settings in force, in the proxy's encoding of them.
  std::string settings;
  // The settings under which its cached plans were made.
  std::string planned_under;
  // The client whose home it last was.
  uint64_t last_client = 0;
  // That client may have changed settings in ways that `settings` does not show.
  bool stained = false;
  // How many surprises the proxy had counted when `settings` was last known to be complete.
  uint32_t surprises = 0;
  // The loan that last gave it something for currval to return; zero if none has.
  uint64_t sequence_loan = 0;
};

// A backend connection as its borrower sees it, without the socket.
struct Backend {
  Backend(protocol::Buffer& out, protocol::Parameters reported)
      : conversation(out, std::move(reported)) {}

  // False also if either would not say which server it is on.
  [[nodiscard]] bool shares_server_with(const Backend& other) const {
    return !server.empty() && server == other.server;
  }

  Conversation conversation;
  StatementCache statements;
  Residue residue;
  uint32_t pid = 0;
  // Tells one run of one server from every other. If empty, the backend can be part of no wave.
  std::string server;
  Duration round_trip{};
  // The setting `role` as it was at login. Empty if unknown.
  std::string login_role;
  // The application_name that it logged in with, to which RESET returns, and the one in force.
  std::string login_name;
  std::string application_name;
  // Until they have landed, anything sent could be what they hit.
  int cancels_in_flight = 0;
  // Set by the borrower to stop reading from the socket.
  bool paused = false;
  // Set by the borrower to shut down the sending side, after which it is never lent again.
  bool told_to_leave = false;
};

// How a loan ends.
enum class Return : uint8_t {
  // What it still owes will leave it idle, and its residue is recorded.
  as_is,
  // Roll back whatever is open and discard all session state.
  reset,
  // Cancel what it runs and close it.
  abort,
  // Close it, once the server has read what was sent.
  close,
};

}  // namespace pgfan::pool
