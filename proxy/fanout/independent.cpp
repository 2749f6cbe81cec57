#include "proxy/fanout/independent.h"

#include <algorithm>

#include "proxy/fanout/staffing.h"
#include "proxy/relay/failure.h"
#include "proxy/relay/refusal.h"

namespace pgfan::fanout {

using Stage = Errand::Stage;

IndependentRun::IndependentRun(relay::Context& context, relay::Relay& relay, Planner& planner,
                               const Requests& requests)
    : context_(context), relay_(relay), planner_(planner), report_(context) {
  for (const relay::Request& request : requests) admit(request);
  pool::Conversation& home = relay.conversation();
  relay.state.ask(*relay.home(), pool::Route::hidden, false,
                  [this](auto reading) { reading_ = std::move(reading); });
  home.sync(pool::Route::hidden);
}

void IndependentRun::admit(const relay::Request& request) {
  if (const auto verdict = context_.database.shapes.verdict(*request.statement->shape)) {
    relay_.state.note_read(*verdict);
  }
  Job& job = jobs_.emplace_back();
  job.request.keep(request);
  job.arrived = context_.host.now();
}

void IndependentRun::take_arrivals() {
  if (jobs_.empty() || jobs_.back().request.end.offset == relay_.inbox.end()) return;
  relay::RequestReader reader = relay_.requests(jobs_.back().request.end);
  for (const Job& job : jobs_) reader.assume(job.request);
  while (jobs_.size() < Planner::kWindow) {
    const std::optional<relay::Request> request = reader.next();
    if (!request || !may_be_independent(*request->statement, nullptr)) return;
    const relay::ShapePtr& shape = request->statement->shape;
    Research& research = planner_.research;
    if (!planner_.judge().has_fresh_verdict(*request->statement)) {
      if (!research.inquiring() && std::exchange(inquired_, shape) != shape) {
        research.inquire({shape});
      }
      return;
    }
    inquired_.reset();
    if (!planner_.judge().may_run_independently(*request)) return;
    admit(*request);
  }
}

int IndependentRun::running() const {
  return static_cast<int>(std::ranges::count_if(jobs_, &Job::is_running));
}

bool IndependentRun::answer_head() {
  Job& head = jobs_.front();
  const relay::Statement& statement = *head.request.statement;
  Time finished = context_.host.now();
  if (head.errand) {
    if (!head.errand->deliver()) return false;
    head.started = head.errand->started();
    finished = head.errand->finished();
    context_.metrics.independent_statements.Increment();
    context_.metrics.helper_statements.Increment();
    context_.metrics.statements.Increment();
    statement.shape->observe(finished - head.started);
  } else {
    if (head.place == Job::Place::cancelled) {
      relay::refuse_on_home(relay_, relay::cancelled());
      head.place = Job::Place::home;
      head.started = finished;
    }
    if (head.place != Job::Place::home) {
      if (running() >= cap_ || relay_.home()->cancels_in_flight > 0) return false;
      head.place = Job::Place::home;
      head.started = context_.host.now();
    }
    if (!relay_.forward_until(head.request.end.offset) || !relay_.conversation().drained()) {
      return false;
    }
    planner_.count_home(statement, metrics::HomeReason::wave_head);
  }
  report_.add({statement.shape, head.lane, head.arrived, head.started, finished});
  jobs_.pop_front();
  return true;
}

void IndependentRun::start_errands() {
  auto open = static_cast<int>(std::ranges::count(jobs_, Job::Place::open, &Job::place));
  for (Job& job : jobs_) {
    if (job.place != Job::Place::open || &job == &jobs_.front()) continue;
    const relay::VerdictPtr verdict =
        context_.database.shapes.verdict(*job.request.statement->shape);
    const auto is_mirrored = [this](const auto& name) { return reading_->mirrored.has(name); };
    if (!verdict || reading_->shadows(*verdict) ||
        !std::ranges::all_of(verdict->settings_read, is_mirrored)) {
      job.place = Job::Place::home_only;
      continue;
    }
    const int on_helpers = running() - (jobs_.front().place == Job::Place::home ? 1 : 0);
    const int room = std::min(cap_ - running(), context_.host.helper_share() - on_helpers);
    pool::Backend* backend =
        room > 0 ? context_.host.borrow_helper(std::min(room, open--)) : nullptr;
    if (backend == nullptr) return context_.host.wake_at(context_.host.now() + kAskAgain);
    job.lane = free_lane([this](int lane) {
      return std::ranges::any_of(
          jobs_, [lane](const Job& other) { return other.is_running() && other.lane == lane; });
    });
    job.place = Job::Place::helper;
    // Finished errands wait with their replies, so the budget is shared by a whole window of them.
    job.errand = std::make_unique<Errand>(context_, relay_, job.request, *reading_, *backend,
                                          context_.fanout->buffer_per_client / Planner::kWindow);
  }
}

// False if the statements are to be relayed after all.
bool IndependentRun::take_cap() {
  if (reading_ && reading_->independent && !reading_->privileged)
    cap_ = client_cap(context_, *reading_);
  if (cap_ == 1) planner_.rule_out_independent();
  return std::exchange(phase_, Phase::running) == Phase::asking && cap_ > 1;
}

bool IndependentRun::advance() {
  if (phase_ != Phase::running) {
    if (!relay_.conversation().drained()) return false;
    if (!take_cap()) return true;
  }
  for (Job& job : jobs_) {
    if (!job.errand) continue;
    job.errand->advance();
    if (job.errand->stage() != Stage::declined) continue;
    job.errand.reset();
    job.place = Job::Place::home_only;
    job.lane = 0;
  }
  do {
    take_arrivals();
  } while (!jobs_.empty() && !relay_.conversation().lost() && answer_head());
  if (jobs_.empty()) {
    report_.publish();
    return true;
  }
  start_errands();
  return false;
}

// As on a direct connection, a cancel stops one statement: the one whose answer is next.
bool IndependentRun::cancel() {
  if (phase_ != Phase::running) {
    phase_ = Phase::cancelled_while_asking;
    return false;
  }
  Job& head = jobs_.front();
  if (head.place == Job::Place::home) {
    context_.host.cancel(*relay_.home());
  } else if (head.errand && head.errand->stage() != Stage::preparing) {
    head.errand->cancel();
  } else {
    head.errand.reset();
    head.place = Job::Place::cancelled;
    head.lane = 0;
  }
  return true;
}

}  // namespace pgfan::fanout
