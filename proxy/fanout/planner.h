#pragma once

#include <vector>

#include "proxy/fanout/gain.h"
#include "proxy/fanout/judge.h"

namespace pgfan::fanout {

using Requests = std::vector<relay::Request>;

struct Plan {
  enum class Action : uint8_t {
    // For a verdict, or for home to drain.
    wait,
    // The first request goes to home as it is.
    relay,
    // These statements of a Query go to home one by one, because a wave follows them.
    convert,
    wave,
    independent,
    group_commit,
  };

  Action action = Action::relay;
  Requests requests = {};
};

// Decides what becomes of the requests at the front of one client's inbox.
class Planner {
 public:
  // How far it reads ahead.
  static constexpr size_t kWindow = 128;

  Planner(relay::Context& context, relay::Relay& relay)
      : research(context, relay.inbox), context_(context), relay_(relay) {}

  // `first` has just come from `reader`.
  Plan plan(const relay::Request& first, relay::RequestReader& reader);
  // The reads that may join a wave which ends with `last`, and has gained this much so far.
  Requests extend(const relay::Request& last, relay::RequestReader& reader, Gain gain);
  // Whether the first request of a batch could start a wave now, its worth aside.
  bool may_lead(const relay::Request& first);
  // Counts a statement of a batch that goes to home.
  void count_home(const relay::Statement& statement, metrics::HomeReason reason);

  // What home has said, which holds until its session changes.
  void rule_out_waves(metrics::HomeReason reason) { rulings().waves = reason; }
  void rule_out_independent() { rulings().independent = true; }
  void rule_out_group_commit() { rulings().group_commit = true; }
  // Makes the statements before this place go to home.
  void relay_until(relay::Position end, metrics::HomeReason reason);
  // Waves in a row that meet a saturated server earn a pause, twice as long each time.
  void note_server(bool saturated);

  [[nodiscard]] Gain no_gain() const;
  [[nodiscard]] Judge judge() const {
    return {context_.database.shapes, relay_, context_.host.now()};
  }

  Research research;

 private:
  struct Rulings {
    uint32_t version = 0;
    Barrier waves = {};
    bool independent = false;
    bool group_commit = false;
  };

  Rulings& rulings();
  [[nodiscard]] bool is_cheap(const relay::Statement& statement) const;
  [[nodiscard]] bool is_worth_leading_alone(const relay::Request& head) const;
  Barrier obstacle();
  Requests read_window(const relay::Request& previous, relay::RequestReader& reader,
                       Wanted& wanted) const;
  void confirm(Requests& window, const relay::Request& previous) const;
  Duration trim(Requests& window, Gain gain) const;
  Plan when_drained(Plan plan);
  Plan plan_reads(const relay::Request& first, relay::RequestReader& reader);
  std::optional<Plan> plan_writes(const relay::Request& first, const relay::RequestReader& ahead);
  Plan stay_home(const relay::Request& first, metrics::HomeReason reason);

  relay::Context& context_;
  relay::Relay& relay_;
  std::optional<relay::Position> awaiting_drain_;
  relay::Position relay_until_;
  // What lies before this offset came together with other statements.
  uint64_t batch_end_ = 0;
  Rulings rulings_;
  // In batches.
  uint8_t pause_ = 0;
  uint8_t next_pause_ = 0;
  metrics::HomeReason relay_reason_ = metrics::HomeReason::unplanned;
  // The client has sent a statement while another was unanswered.
  bool pipelines_ = false;
};

}  // namespace pgfan::fanout
