#pragma once

#include <memory>
#include <vector>

#include "proxy/fanout/gain.h"
#include "proxy/fanout/rules.h"
#include "proxy/relay/inquiry.h"
#include "proxy/relay/relay.h"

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
  // How long a statement waits for verdicts before it just runs.
  static constexpr Duration kPatience = std::chrono::seconds(2);

  Planner(relay::Context& context, relay::Relay& relay) : context_(context), relay_(relay) {}

  // Call after each event.
  void advance();
  // `first` has just come from `reader`.
  Plan plan(const relay::Request& first, relay::RequestReader& reader);
  // The reads that may join a wave which ends with `last`, and has gained this much so far.
  Requests extend(const relay::Request& last, relay::RequestReader& reader, Gain gain);
  // Whether the first request of a batch could start a wave now, its worth aside.
  bool may_lead(const relay::Request& first);
  // Counts a statement of a batch that goes to home.
  void count_home(const relay::Statement& statement, metrics::HomeReason reason);

  // Has verdicts fetched on a helper, unless that is going on already.
  void inquire(const std::vector<relay::ShapePtr>& shapes);
  [[nodiscard]] bool inquiring() const { return inquiry_ != nullptr; }
  // Changes whenever asking again could give another answer.
  [[nodiscard]] uint32_t news() const { return news_; }

  // What home has said, which holds until its session changes.
  void rule_out_waves(metrics::HomeReason reason);
  void rule_out_independent() { ruled_out_.independent = refresh_rulings(); }
  void rule_out_group_commit() { ruled_out_.group_commit = refresh_rulings(); }
  // Makes the statements before this place go to home.
  void relay_until(relay::Position end, metrics::HomeReason reason);
  // A wave that bought nothing earns a pause, twice as long each time.
  void report(bool gained);

  [[nodiscard]] Gain no_gain() const;
  [[nodiscard]] bool may_group(const relay::Request& request) const;
  [[nodiscard]] bool may_split(const relay::Request& request) const;

 private:
  struct Rulings {
    uint32_t version = 0;
    Barrier waves = {};
    bool independent = false;
    bool group_commit = false;
  };
  class Wanted;

  bool refresh_rulings();
  [[nodiscard]] relay::VerdictPtr verdict(const relay::Statement& statement) const;
  [[nodiscard]] bool is_cheap(const relay::Statement& statement) const;
  [[nodiscard]] Barrier obstacle();
  Barrier judge(const relay::Request& request, const relay::Request* previous, Wanted& wanted);
  Barrier judge_script(const relay::Request& request, Wanted& wanted);
  void check_grammar(const relay::Request& request);
  void confirm(Requests& window, const relay::Request* previous);
  Duration trim(Requests& window, Gain gain) const;
  void fill(Requests& window, const relay::Request* previous, relay::RequestReader& reader,
            Wanted& wanted);
  bool await(Wanted& wanted, relay::Position place);
  Plan when_drained(Plan plan);
  Plan plan_reads(const relay::Request& first, relay::RequestReader& reader);
  std::optional<Plan> plan_writes(const relay::Request& first, const relay::RequestReader& ahead);
  Plan stay_home(const relay::Request& first, metrics::HomeReason reason);

  relay::Context& context_;
  relay::Relay& relay_;
  std::unique_ptr<relay::Inquiry> inquiry_;
  // The place for which verdicts were last asked, and since when it has waited.
  std::optional<relay::Position> asked_for_;
  Time asked_at_;
  std::optional<relay::Position> awaiting_drain_;
  relay::Position relay_until_;
  // What lies before this offset came together with other statements.
  uint64_t batch_end_ = 0;
  Rulings ruled_out_;
  uint32_t news_ = 0;
  uint8_t pause_ = 0;
  uint8_t next_pause_ = 0;
  metrics::HomeReason relay_reason_ = metrics::HomeReason::unplanned;
  bool inquired_ = false;
  // The client has sent a statement while another was unanswered.
  bool pipelines_ = false;
};

}  // namespace pgfan::fanout
