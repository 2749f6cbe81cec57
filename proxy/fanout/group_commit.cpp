#include "proxy/fanout/group_commit.h"

#include "proxy/fanout/staffing.h"
#include "proxy/relay/residue.h"

namespace pgfan::fanout {
namespace {

using pool::Answer;
using pool::Route;

// Gives no row, and changes nothing, where the closing commit could not be made. 3577 is
// pg_logical_emit_message, whose signature differs between versions.
constexpr std::string_view kOpen = R"(
select s, pg_catalog.set_config('synchronous_commit', 'off', false)
from pg_catalog.current_setting('synchronous_commit') s
where pg_catalog.textne(s, 'off') and pg_catalog.texteq(pg_catalog.current_setting('transaction_read_only'), 'off')
 and pg_catalog.has_function_privilege(3577::pg_catalog.oid, 'execute'))";

constexpr std::string_view kReset =
    "select pg_catalog.set_config('synchronous_commit', null, false)";

// A commit waits for the disk only if its transaction wrote to the log. The last write of the
// client will not do: it may fail, or change no row.
constexpr std::string_view kCommit = R"(
select case when pg_catalog.textne(pg_catalog.current_setting('synchronous_commit'), $1)
 then pg_catalog.set_config('synchronous_commit', $1, $2) end,
 pg_catalog.pg_logical_emit_message(true, 'pgfan', ''::pg_catalog.text))";

}  // namespace

GroupCommit::GroupCommit(relay::Context& context, relay::Relay& relay, Planner& planner)
    : context_(context),
      relay_(relay),
      planner_(planner),
      began_(context.host.now()),
      held_since_(began_) {}

bool GroupCommit::has_helper() {
  if (helper_ != nullptr && !helper_->conversation.lost()) return true;
  if (helper_ != nullptr) context_.host.give_back(*helper_, pool::Return::close);
  helper_ = context_.host.borrow_helper(1);
  if (helper_ != nullptr && !helper_->shares_server_with(*relay_.home())) {
    context_.host.give_back(*std::exchange(helper_, nullptr), pool::Return::as_is);
  }
  return helper_ != nullptr;
}

// Without a helper, a write that waits for a lock would hold back the replies before it, for which
// the holder of the lock may be waiting. False if the writes must be relayed instead.
bool GroupCommit::open() {
  if (stopped_) return false;
  if (!has_helper()) {
    context_.host.wake_at(began_ + kLongestHold);
    return context_.host.helpers_coming() && context_.host.now() < began_ + kLongestHold;
  }
  stage_ = Stage::opening;
  pool::Conversation& home = relay_.conversation();
  home.run({std::string(kOpen)}, Route::hidden,
           [this](const Answer& answer) { setting_ = answer.value(); });
  home.sync(Route::hidden);
  return true;
}

GroupCommit::~GroupCommit() {
  relay_.outbox.divert(nullptr);
  if (helper_ != nullptr) context_.host.give_back(*helper_, pool::Return::as_is);
}

bool GroupCommit::write_more() {
  const bool full = context_.host.now() - began_ > kLongest || held_.size() > kMostHeld;
  if (stopped_ || (full && writes_ > 0) || relay_.conversation().status() != 'I') return false;
  const int before = writes_;
  while (writes_ - before < window_) {
    const auto request = relay_.requests(relay_.inbox.position()).next();
    if (!request || !planner_.judge().may_group(*request)) break;
    const bool sent = relay_.forward(*request);
    if (!sent && !relay_.conversation().synced()) unfinished_ = request->end;
    if (!sent) break;
    ++writes_;
  }
  window_ = std::min(2 * window_, 1024);
  return !relay_.conversation().drained();
}

void GroupCommit::close() {
  stage_ = Stage::closing;
  pool::Conversation& home = relay_.conversation();
  auto committed = std::make_shared<bool>(false);
  home.run({std::string(kReset)}, Route::hidden);
  home.run({std::string(kCommit), {setting_, "f"}}, Route::hidden,
           [committed](const Answer& answer) { *committed = answer.ok(); });
  home.sync(Route::hidden, [this, committed](Answer& answer) {
    if (!*committed || !answer.ok()) return;
    // A cancel ends the wait for a standby with a warning, as it would each write's.
    warning_ = std::move(answer.warning);
    stage_ = Stage::releasing;
  });
}

void GroupCommit::commit_on_helper() {
  const Time now = context_.host.now();
  if (held_.size() == durable_) held_since_ = now;
  if (held_.size() == durable_ || stage_ != Stage::writing || relay_.outbox.mid_message()) return;
  if (now < held_since_ + kLongestHold) return context_.host.wake_at(held_since_ + kLongestHold);
  if (!has_helper()) return context_.host.wake_at(now + kAskAgain);
  if (!helper_->conversation.drained()) return;
  held_since_ = now;

  auto committed = std::make_shared<bool>(false);
  relay::wipe_settings(*helper_, context_.database.shapes);
  helper_->conversation.run({std::string(kCommit), {setting_, "t"}}, Route::hidden,
                            [committed](const Answer& answer) { *committed = answer.ok(); });
  helper_->conversation.sync(
      Route::hidden, [this, committed, end = released_ + held_.size()](const Answer& answer) {
        if (!*committed || !answer.ok() || !answer.warning.empty() || end <= released_) return;
        durable_ = std::max(durable_, end - released_);
        context_.metrics.group_commits.Increment();
      });
}

void GroupCommit::release() {
  while (durable_ > 0 && !relay_.outbox.full()) {
    const std::string bytes = held_.take(std::min(durable_, relay::Outbox::kHighWater));
    if (bytes.empty()) return give_up();
    durable_ -= bytes.size();
    relay_.outbox.release(bytes, durable_ == 0);
    released_ += bytes.size();
  }
}

// Closing the connection acknowledges nothing.
void GroupCommit::give_up() {
  relay_.conversation().lose(
      protocol::Error::fatal("08007", "pgfan could not confirm that the last writes are durable"));
}

bool GroupCommit::advance() {
  pool::Conversation& home = relay_.conversation();
  if (stage_ == Stage::staffing && !open()) {
    planner_.relay_until({relay_.inbox.end()}, metrics::HomeReason::no_helper);
    return true;
  }
  if (stage_ == Stage::staffing) return false;
  if (stage_ == Stage::opening) {
    if (!home.drained()) return false;
    if (setting_.empty()) {
      planner_.rule_out_group_commit();
      return true;
    }
    relay_.outbox.divert(&arriving_);
    began_ = context_.host.now();
    stage_ = Stage::writing;
  }
  if (!held_.append(arriving_.view())) give_up();
  arriving_.clear();

  // A request that had to wait halfway is finished before anything else is sent.
  relay_.forward_until(unfinished_.offset);
  const bool home_free = home.drained() && relay_.home()->cancels_in_flight == 0;
  if (stage_ == Stage::writing && home_free && !write_more()) {
    close();
  } else if (stage_ == Stage::closing && home_free) {
    constexpr int kMostAttempts = 3;
    ++attempts_ < kMostAttempts ? close() : give_up();
  }
  commit_on_helper();
  release();
  if (stage_ == Stage::releasing && durable_ == 0) {
    relay_.outbox.release(std::exchange(warning_, {}), true);
    durable_ = held_.size();
    release();
  }
  if (stage_ != Stage::releasing || held_.size() > 0) return false;
  context_.metrics.group_commits.Increment();
  context_.metrics.grouped_writes.Increment(writes_);
  return true;
}

bool GroupCommit::cancel() {
  stopped_ = true;
  if (stage_ != Stage::writing && stage_ != Stage::closing) return false;
  context_.host.cancel(*relay_.home());
  return true;
}

}  // namespace pgfan::fanout
