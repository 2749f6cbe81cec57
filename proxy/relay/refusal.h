#pragma once

#include "proxy/relay/relay.h"

// Answers statements that are not to run: cancelled ones, and those for which no home could be had.
namespace pgfan::relay {

// Answers the statement at the front with an error, and fails home's transaction to match.
void refuse_on_home(Relay& relay, const protocol::Error& error);

// Plays the server for a client that has no home.
class StandIn {
 public:
  explicit StandIn(Relay& relay) : relay_(relay) {}

  // Answers the statement at the front with an error.
  void refuse(const protocol::Error& error);
  // Deals with the message at the front, unless that takes a server.
  bool serve(const Message& message);

 private:
  void discard(const Message& message);

  Relay& relay_;
  // After an error, a server ignores everything up to the next Sync.
  bool skipping_ = false;
};

}  // namespace pgfan::relay
