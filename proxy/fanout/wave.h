#pragma once

#include "proxy/fanout/claims.h"
#include "proxy/fanout/episode.h"
#include "proxy/fanout/reassembler.h"

namespace pgfan::fanout {

// A run of reads that execute side by side: takes them in as they arrive, and has the scheduler
// start and the reassembler answer them.
class Wave final : public Episode {
 public:
  // Home is asked for its state again, and helpers let go of their locks, at least this often.
  static constexpr int kMostStatements = 1024;

  // Home must be drained. `guesses` follow the requests, and need `read_ahead`.
  Wave(relay::Context& context, relay::Relay& relay, Planner& planner, const Requests& requests,
       ReadAhead* read_ahead = nullptr, std::vector<Guess> guesses = {});

  bool advance() override;
  bool cancel() override;
  bool abandon(uint64_t until) override;

 private:
  // What a Sync does to the transaction that the wave begins in.
  enum class Syncs : uint8_t {
    // Nothing: it is a block.
    pass,
    // Ends it, and it has held only reads.
    commit,
    // May end it, and with it settings that were made for it.
    end_wave,
  };

  Slot* admit(const relay::Request& request);
  void close_span();
  void on_reading(std::shared_ptr<const relay::Reading> reading);
  void take_arrivals();
  void answer_heads();

  relay::Context& context_;
  relay::Relay& relay_;
  Planner& planner_;
  Slots slots_;
  Scheduler scheduler_;
  Reassembler reassembler_;
  std::optional<Claims> claims_;
  // The open one; null between transactions.
  std::shared_ptr<Span> span_;
  Syncs syncs_ = Syncs::end_wave;
  int admitted_ = 0;
  // What take_arrivals() last saw.
  std::pair<uint64_t, uint32_t> seen_;
};

}  // namespace pgfan::fanout
