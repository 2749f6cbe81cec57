#pragma once

#include <vector>

#include "proxy/fanout/rules.h"

namespace pgfan::fanout {

// Gathers how the statements of one wave went, for the metrics and the status page.
class Report {
 public:
  struct Run {
    relay::ShapePtr shape;
    // Zero for home.
    int lane = 0;
    Time arrived;
    Time started;
    Time finished;
    bool guessed = false;
    Barrier reason = {};
  };

  explicit Report(relay::Context& context) : context_(context), began_(context.host.now()) {}

  // When the client has the answer.
  void add(Run run);
  void publish();

  [[nodiscard]] Duration took() const { return context_.host.now() - began_; }

 private:
  [[nodiscard]] bool used_helpers() const { return lanes_ > 1; }

  relay::Context& context_;
  const Time began_;
  // The first ones, with the times at which they were delivered.
  std::vector<std::pair<Run, Time>> runs_;
  // How long the statements ran, added up.
  Duration worked_{};
  // A bit for each.
  uint64_t lanes_ = 0;
};

}  // namespace pgfan::fanout
