#pragma once

#include "protocol/values.h"

namespace pgfan::fanout {

// Nobody queues for a helper, so an episode that is short of them asks again this often.
inline constexpr Duration kAskAgain = std::chrono::milliseconds(20);

// Takes over from the plain relay for a run of requests at the front of the inbox. It begins and
// ends with home drained; destroyed earlier, it takes the session with it.
class Episode {
 public:
  Episode() = default;
  Episode(const Episode&) = delete;
  Episode& operator=(const Episode&) = delete;
  virtual ~Episode() = default;

  // True when it is over.
  virtual bool advance() = 0;
  // False if no statement was running; the episode then ends, and the next one is to be refused.
  virtual bool cancel() = 0;
  // The client will send no more. True if all that it has sent can be abandoned without loss.
  virtual bool on_end_of_input() { return false; }
};

}  // namespace pgfan::fanout
