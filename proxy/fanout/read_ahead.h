#pragma once

#include <list>
#include <memory>
#include <vector>

#include "proxy/fanout/predictor.h"
#include "proxy/relay/relay.h"

namespace pgfan::fanout {

// A read that the client is expected to ask for.
struct Guess {
  relay::StatementPtr statement;
  std::string arguments;
  uint32_t row_limit = 0;
  // Where the predictor has it.
  uint64_t trigger = 0;
  size_t step = 0;

  // The same text, types, values and formats.
  [[nodiscard]] bool matches(const relay::Request& request) const;
};

// One client's side of read-ahead: teaches the predictor what the client asks, and turns its
// predictions into guesses.
class ReadAhead {
 public:
  // A read at least this slow may have others started beside it.
  static constexpr Duration kTrigger = std::chrono::milliseconds(5);

  ReadAhead(relay::Context& context, relay::Relay& relay, std::shared_ptr<Predictor> predictor)
      : context_(context), relay_(relay), predictor_(std::move(predictor)) {}

  // Each request that reaches the front. The same one again is ignored.
  void observe(const relay::Request& request);
  // The client has all its answers.
  void on_answered();
  // For the request observed last.
  std::vector<Guess> guesses(const relay::Request& trigger);
  void judge(const Guess& guess, bool hit) { predictor_->judge(guess.trigger, guess.step, hit); }

 private:
  struct Asked {
    relay::ShapePtr shape;
    Question question;
    // It came within the gap after the answer to the one before.
    bool chained = false;
  };
  using Trail = std::list<Asked>;

  [[nodiscard]] Predictor::Sources sources(Trail::const_iterator trigger) const;
  std::optional<Guess> build(const Question& question);

  relay::Context& context_;
  relay::Relay& relay_;
  std::shared_ptr<Predictor> predictor_;
  // The newest first.
  Trail trail_;
  std::optional<relay::Position> observed_;
  std::optional<Time> answered_at_;
  // The request observed last is the first of the trail.
  bool on_trail_ = false;
};

}  // namespace pgfan::fanout
