#include "proxy/session/session.h"

#include "proxy/fanout/group_commit.h"
#include "proxy/fanout/independent.h"
#include "proxy/fanout/wave.h"
#include "proxy/relay/failure.h"
#include "proxy/relay/residue.h"

namespace pgfan::session {
namespace {

using protocol::Error;
using Action = fanout::Plan::Action;

}  // namespace

Session::Session(relay::Context& context, protocol::Buffer& out,
                 const protocol::Parameters& startup, const protocol::Parameters& greeting)
    : context_(context),
      relay_(context, out, greeting),
      stand_in_(relay_),
      planner_(context, relay_),
      tenancy_(context, relay_) {
  if (startup.contains(relay::kIndependent) ||
      relay::value_of(startup, "options").find(relay::kIndependent) != std::string::npos) {
    relay_.state.note_written(relay::kIndependent);
  }
}

Session::~Session() {
  end(nullptr, pool::Return::reset);
}

void Session::set_predictor(std::shared_ptr<fanout::Predictor> predictor) {
  if (!read_ahead_) {
    read_ahead_ = std::make_unique<fanout::ReadAhead>(context_, relay_, std::move(predictor));
  }
}

void Session::advance() {
  while (!ended()) {
    relay_.catch_up();
    if (const Error* loss = relay_.replies().loss()) return end(loss, pool::Return::close);
    if (is_over()) return end(nullptr, pool::Return::reset);
    if (read_ahead_ && !episode_ && !relay_.busy()) read_ahead_->on_answered();
    planner_.research.advance();
    if (pool::Backend* home = relay_.home()) home->paused = relay_.outbox.holds_back_home();
    if (episode_ && episode_->advance()) {
      episode_.reset();
    } else if ((episode_ || !step()) && relay_.replies().loss() == nullptr) {
      break;
    }
  }
  // A direct connection would not be idle while a statement of its client is unanswered.
  const bool held_up = relay_.home() != nullptr && !relay_.inbox.empty() && !relay_.inbox.in_tail();
  if (held_up && relay_.conversation().synced() && relay_.inbox.front()) {
    relay_.conversation().keep_awake();
  }
}

// Does the next thing that can be done with no episode under way. False if there is none.
bool Session::step() {
  if (stage_ == Stage::waiting_for_home || !tenancy_.advance()) return false;
  if (relay_.home() != nullptr && relay_.home()->cancels_in_flight > 0) return false;
  if (relay_.inbox.in_tail()) {
    const uint64_t before = relay_.inbox.position().offset;
    relay_.forward_tail();
    if (relay_.inbox.position().offset > before) return true;
    return input_ != Input::open && relay_.inbox.tail().empty() && leave(nullptr);
  }
  if (release_home()) return true;
  const std::optional<relay::Message> message = relay_.inbox.front();
  if (!message) return on_nothing_to_do();
  if (message->type == 'X') return leave(nullptr);
  if (message->type == relay::Message::kGarbage) {
    const Error error = Error::fatal("08P01", "invalid frontend message type or length");
    return leave(&error);
  }
  if (relay_.home() == nullptr) return serve_without_home(*message);
  if (relay_.inbox.position().offset < cancel_.before) return serve_cancel(*message);
  return !must_pause() && serve(*message);
}

// A client that always has a statement in flight would otherwise keep its home for ever.
bool Session::must_pause() {
  constexpr Duration kTurn = std::chrono::milliseconds(100);
  const pool::Conversation& home = relay_.conversation();
  if (!context_.pools_transactions() || !home.synced() || !relay_.busy() || home.copying_in() ||
      home.status() != 'I' || tenancy_.pin()) {
    return false;
  }
  return context_.host.now() - lent_at_ > kTurn && context_.host.homes_wanted();
}

// The way of a batch: read the request at the front, plan, and either relay it or begin an episode.
bool Session::serve(const relay::Message& message) {
  relay::RequestReader reader = relay_.requests(relay_.inbox.position());
  const std::optional<relay::Request> first = reader.next();
  if (!first) return relay_.inbox.split() ? relay_.forward_rest() : relay_.forward(message);
  const fanout::Plan plan = planner_.plan(*first, reader);
  if (plan.action == Action::wait) return false;

  std::vector<fanout::Guess> guesses;
  if (read_ahead_ && context_.fanout->read_ahead) {
    read_ahead_->observe(*first);
    if (first->end.offset == relay_.inbox.end() && !relay_.busy() && planner_.may_lead(*first)) {
      guesses = read_ahead_->guesses(*first);
    }
  }
  if (guesses.empty()) return carry_out(*first, plan);
  if (!relay_.conversation().drain()) return false;
  episode_ = std::make_unique<fanout::Wave>(context_, relay_, planner_, fanout::Requests{*first},
                                            read_ahead_.get(), std::move(guesses));
  return true;
}

bool Session::carry_out(const relay::Request& first, const fanout::Plan& plan) {
  switch (plan.action) {
    case Action::convert:
      for (const relay::Request& request : plan.requests) {
        relay_.open(request, nullptr);
        relay_.execute(request, nullptr);
      }
      return true;
    case Action::wave:
      episode_ = std::make_unique<fanout::Wave>(context_, relay_, planner_, plan.requests);
      return true;
    case Action::independent:
      episode_ =
          std::make_unique<fanout::IndependentRun>(context_, relay_, planner_, plan.requests);
      return true;
    case Action::group_commit:
      episode_ = std::make_unique<fanout::GroupCommit>(context_, relay_, planner_);
      return true;
    default:
      return relay_.inbox.split() ? relay_.forward_rest() : relay_.forward(first);
  }
}

bool Session::serve_without_home(const relay::Message& message) {
  // Replies that a client does not read must not pile up.
  if (relay_.outbox.full()) return false;
  if (stand_in_.serve(message)) return true;
  if (relay_.inbox.position().offset < cancel_.before) return serve_cancel(message);
  if (tenancy_.is_stranded()) {
    const Error error = Error::fatal("08006", "pgfan cannot restore this session's settings");
    return leave(&error);
  }
  const auto first = relay_.requests(relay_.inbox.position()).next();
  pool::Backend* home = context_.host.borrow_home(first ? first->statement->shape : nullptr);
  stage_ = Stage::waiting_for_home;
  if (home == nullptr) {
    relay_.inbox.forget_readings();
    return false;
  }
  on_home(*home);
  return true;
}

void Session::on_home(pool::Backend& home) {
  stage_ = Stage::serving;
  settled_at_ = relay_.inbox.position();
  lent_at_ = context_.host.now();
  if (context_.pools_transactions()) return tenancy_.move_in(home);
  // It may have been a helper.
  relay::discard_foreign_plans(home, "");
  home.conversation.close_own_statements();
  if (!home.conversation.synced()) home.conversation.sync(pool::Route::hidden);
  relay_.attach(home);
}

void Session::on_no_home(const Error& error) {
  stage_ = Stage::serving;
  // The session itself is intact, so the client may try again.
  stand_in_.refuse(Error(error).with_severity("ERROR"));
}

bool Session::release_home() {
  if (relay_.home() == nullptr || !relay_.conversation().idle()) return false;
  if (!context_.pools_transactions()) {
    if (relay_.footprint.unsure().empty() || planner_.research.inquiring()) return false;
    planner_.research.inquire(relay_.footprint.unsure());
    relay_.footprint.take_marks();
    return false;
  }
  const bool used = settled_at_ != relay_.inbox.position();
  if (!used && (tenancy_.pin() || relay_.inbox.front())) return false;
  settled_at_ = relay_.inbox.position();
  tenancy_.settle();
  return true;
}

bool Session::on_nothing_to_do() {
  if (input_ != Input::open) return leave(nullptr);
  const bool has_home = relay_.home() != nullptr;
  if (!draining_ || (has_home && !relay_.conversation().idle())) return false;
  const Error error =
      Error::fatal("57P01", "terminating connection because pgfan is shutting down");
  return leave(&error);
}

// Ends the session once home has answered what the client sent before.
bool Session::leave(const Error* error) {
  const bool can_answer = relay_.home() != nullptr && !relay_.inbox.in_tail();
  if (can_answer && !relay_.conversation().drain_unless_copying()) {
    // For client_connection_check_interval.
    if (input_ != Input::open && error == nullptr && relay_.busy())
      relay_.home()->told_to_leave = true;
    return false;
  }
  // Clients that connect for one request would otherwise never have their last statement judged.
  if (planner_.research.inquiring() && error == nullptr) return false;
  end(error, pool::Return::reset);
  return true;
}

void Session::end(const Error* error, pool::Return how) {
  if (ended()) return;
  if (std::exchange(stage_, Stage::ended) == Stage::waiting_for_home) context_.host.stop_waiting();
  if (relay_.home() != nullptr) {
    // A write in flight may yet commit, and a reader must not miss it.
    relay_.footprint.publish();
    const bool untouched =
        relay_.inbox.position().offset == 0 && !episode_ && !relay_.inbox.split();
    pool::Backend& home = relay_.detach();
    episode_.reset();
    context_.host.give_back(home,
                            untouched && how == pool::Return::reset ? pool::Return::as_is : how);
  }
  if (error != nullptr && !relay_.outbox.mid_message()) error->encode(relay_.outbox.buffer());
}

void Session::on_end_of_input() {
  input_ = Input::ended;
  // Home can be told that the client may have gone only once it has been given everything.
  if (!episode_ && relay_.busy())
    planner_.relay_until({relay_.inbox.end()}, metrics::HomeReason::redone);
  // Only a write shows whether the client has gone or still reads, and this one says nothing new.
  if (episode_ && !relay_.outbox.mid_message()) {
    protocol::ParameterStatus{"application_name", application_name()}.encode(
        relay_.outbox.buffer());
  }
}

// A server notices that its client has gone only when a flush fails, which over TCP is the second.
void Session::on_broken() {
  input_ = Input::broken;
  runs_until_ = relay_.inbox.in_tail() ? relay_.inbox.end() : relay_.inbox.end_of_segments(2);
  if (episode_ && episode_->abandon(runs_until_)) end(nullptr, pool::Return::abort);
}

bool Session::is_over() const {
  if (input_ == Input::open) return false;
  const pool::Backend* home = relay_.home();
  if (home != nullptr && home->told_to_leave && home->conversation.drained()) return true;
  return input_ == Input::broken && relay_.inbox.position().offset >= runs_until_;
}

void Session::on_cancel() {
  if (stage_ == Stage::waiting_for_home) {
    context_.host.stop_waiting();
    return on_no_home(relay::cancelled());
  }
  const bool served = episode_ ? episode_->cancel() : cancel_home();
  if (!served) cancel_ = {relay_.inbox.end(), relay_.replies().cancellations()};
}

// False unless it is sure to be a statement of the client that gets the cancel.
bool Session::cancel_home() {
  const bool settling = tenancy_.stage() > Tenancy::Stage::lent;
  if (relay_.home() == nullptr || settling || relay_.conversation().drained()) return false;
  context_.host.cancel(*relay_.home());
  return relay_.busy();
}

bool Session::serve_cancel(const relay::Message& message) {
  const bool has_home = relay_.home() != nullptr;
  if (has_home && !relay_.conversation().drain_unless_copying()) return false;
  if (std::exchange(cancel_, {}).cancellations != relay_.replies().cancellations()) return true;
  if (std::string_view("QPBEF").find(message.type) == std::string_view::npos) return true;
  if (!has_home) {
    stand_in_.refuse(relay::cancelled());
  } else if (!relay_.conversation().skipping()) {
    relay::refuse_on_home(relay_, relay::cancelled());
  }
  return true;
}

}  // namespace pgfan::session
