#pragma once

#include "proxy/fanout/research.h"
#include "proxy/fanout/rules.h"
#include "proxy/relay/relay.h"

namespace pgfan::fanout {

// Says whether a request may leave the plain relay, by its verdict and its place in the inbox.
class Judge {
 public:
  Judge(const relay::Shapes& shapes, const relay::Relay& relay, Time now)
      : shapes_(shapes), relay_(relay), now_(now) {}

  // Why it cannot follow `previous` in a wave, or with null begin one. What is not known yet counts
  // against it, unless there is a `wanted` to add it to.
  Barrier barrier_to_wave(const relay::Request& request, const relay::Request* previous,
                          Wanted* wanted = nullptr) const;
  [[nodiscard]] bool may_group(const relay::Request& request) const;
  [[nodiscard]] bool may_run_independently(const relay::Request& request) const;

  // Null if there is none.
  [[nodiscard]] relay::VerdictPtr verdict(const relay::Statement& statement) const {
    return statement.shape ? shapes_.verdict(*statement.shape) : nullptr;
  }
  [[nodiscard]] bool has_fresh_verdict(const relay::Statement& statement) const {
    return verdict(statement) && shapes_.fresh(*statement.shape, now_);
  }

 private:
  // A helper would read the text of a prepared statement under today's settings.
  [[nodiscard]] bool is_read_alike(const relay::Statement& statement) const {
    return !statement.misread && statement.dialect == relay_.reported.dialect();
  }
  Barrier barrier_to_splitting(const relay::Request& request, Wanted* wanted) const;

  const relay::Shapes& shapes_;
  const relay::Relay& relay_;
  Time now_;
};

}  // namespace pgfan::fanout
