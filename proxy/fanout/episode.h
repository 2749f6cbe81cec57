#pragma once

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
  // The client has gone. True if what home runs can be cancelled without loss.
  virtual bool abandon() { return false; }
};

}  // namespace pgfan::fanout
