#pragma once

#include <string>

#include "proxy/relay/context.h"
#include "proxy/relay/state.h"

// What every episode that works with helpers needs.
namespace pgfan::fanout {

// Nobody queues for a helper, so an episode that is short of them asks again this often.
inline constexpr Duration kAskAgain = std::chrono::milliseconds(20);

// How many of the client's statements may run at once.
int client_cap(const relay::Context& context, const relay::Reading& home);

// Takes off a backend what other clients left on it. Returns the settings that it must be given.
relay::Settings enlist(pool::Backend& backend, const relay::Context& context,
                       const relay::Reading& home);

// Lanes number the helpers of an episode from one, for the status page.
int free_lane(const auto& is_taken) {
  int lane = 1;
  while (is_taken(lane)) ++lane;
  return lane;
}

}  // namespace pgfan::fanout
