#pragma once

#include <cstdint>

namespace pgfan::fanout {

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
  // The client has gone, and its messages up to this offset would still run. True if they are all
  // reads, so that what home runs can be cancelled without loss.
  virtual bool abandon(uint64_t /*until*/) { return false; }
};

}  // namespace pgfan::fanout
