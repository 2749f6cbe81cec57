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
  struct Job {
    enum class Place : uint8_t { open, helper, home_only, cancelled, home };

    relay::Request request;
    std::string name;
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
  [[nodiscard]] bool is_running(const Job& job) const;

  relay::Context& context_;
  relay::Relay& relay_;
  Planner& planner_;
  std::shared_ptr<const relay::Reading> reading_;
  std::deque<Job> jobs_;
  Report report_;
  // The shape that was last sent for, so that one which stays unknown is not asked about for ever.
  relay::ShapePtr inquired_;
  // Zero until home has answered.
  int cap_ = 0;
  bool sealed_ = false;
};

}  // namespace pgfan::fanout
