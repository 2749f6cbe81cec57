#pragma once

#include <deque>

#include "proxy/fanout/episode.h"
#include "proxy/fanout/errand.h"
#include "proxy/fanout/planner.h"
#include "proxy/fanout/report.h"

namespace pgfan::fanout {

// Autocommit statements that the client has declared independent: they run side by side, commit
// each on its own, and are answered in order.
class IndependentRun final : public Episode {
 public:
  // Home must be idle.
  IndependentRun(relay::Context& context, relay::Relay& relay, Planner& planner,
                 const Requests& requests);

  bool advance() override;
  bool cancel() override;

 private:
  enum class Phase : uint8_t { asking, cancelled_while_asking, running };
  struct Job {
    enum class Place : uint8_t { open, helper, home_only, cancelled, home };

    [[nodiscard]] bool is_running() const {
      return place == Place::home || (errand && errand->stage() <= Errand::Stage::running);
    }

    relay::KeptRequest request;
    Place place = Place::open;
    int lane = 0;
    Time arrived;
    Time started;
    std::unique_ptr<Errand> errand;
  };

  void admit(const relay::Request& request);
  void take_arrivals();
  bool answer_head();
  void start_errands();
  bool take_cap();
  [[nodiscard]] int running() const;

  relay::Context& context_;
  relay::Relay& relay_;
  Planner& planner_;
  std::shared_ptr<const relay::Reading> reading_;
  std::deque<Job> jobs_;
  Report report_;
  // The shape that was last sent for, so that one which stays unknown is not asked about for ever.
  relay::ShapePtr inquired_;
  Phase phase_ = Phase::asking;
  int cap_ = 1;
};

}  // namespace pgfan::fanout
