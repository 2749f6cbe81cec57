#include "proxy/fanout/helper.h"

#include <algorithm>

#include "proxy/fanout/staffing.h"

namespace pgfan::fanout {
namespace {

using pool::Answer;
using pool::Route;
using Stage = Slot::Stage;

// Home may hold the lock that DDL waits for, with the helper behind the DDL. The server cannot see
// that home in turn waits for the helper.
constexpr std::string_view kLockTimeout = "250ms";
constexpr std::string_view kNoLockWait = "1ms";
// Once rows may be on their way to the client, a timeout could not be hidden.
constexpr std::string_view kLateLockTimeout = "1min";

constexpr std::string_view kBeginReadCommitted = "begin isolation level read committed read only";
constexpr std::string_view kBeginRepeatableRead = "begin isolation level repeatable read read only";

constexpr std::string_view kAskLocks = R"(
select pg_catalog.string_agg(pg_catalog.format('only %I.%I', n.nspname, c.relname), ',')
from pg_catalog.pg_class c join pg_catalog.pg_namespace n on n.oid operator(pg_catalog.=) c.relnamespace
where c.oid operator(pg_catalog.=) any (array(select relation from pg_catalog.pg_lock_status()
  where pid operator(pg_catalog.=) pg_catalog.pg_backend_pid() and relation operator(pg_catalog.>=) 16384::pg_catalog.oid))
 and c.relkind operator(pg_catalog.=) any ('{r,p,m,v}') and pg_catalog.has_schema_privilege(n.oid, 'usage'))";

constexpr std::string_view kAskBlockers =
    "select pg_catalog.cardinality(pg_catalog.pg_blocking_pids($1))";

}  // namespace

void add_guard(std::vector<Guard>& guards, const Slot& slot) {
  if (!slot.verdict->stamp.empty() &&
      std::ranges::count(guards, slot.verdict, &Guard::verdict) == 0) {
    guards.push_back({slot.request.statement, slot.verdict});
  }
}

Helper::Helper(relay::Context& context, pool::Backend& backend, const relay::Reading& reading,
               int lane)
    : context_(context),
      backend_(backend),
      reading_(reading),
      lock_timeout_(kLockTimeout),
      lane_(lane) {
  pool::Conversation& conversation = backend.conversation;
  conversation.set_listener(this);
  relay::Settings settings = enlist(backend, context, reading);
  settings.set("lock_timeout", kLockTimeout);
  // Home's own timer covers the client's transaction, which this one may outlast.
  if (!settings.text("transaction_timeout").empty()) settings.set("transaction_timeout", "0");
  settings_ = settings.command(relay::Settings::Scope::transaction);
  conversation.run_unnamed(kBeginReadCommitted, Route::quiet);
  conversation.run(settings_, Route::quiet, [this](const Answer& answer) {
    if (answer.value() == "t") {
      state_ = State::ready;
    } else if (answer.ok()) {
      // It has a custom setting that home lacks, and will never lose it.
      state_ = State::broken;
      return_ = pool::Return::close;
    }
  });
  force_generic_plans(true);
  conversation.flush();
}

Helper::~Helper() {
  pool::Conversation& conversation = backend_.conversation;
  if (slot_ != nullptr && !conversation.drained()) return_ = pool::Return::abort;
  if (return_ == pool::Return::as_is) {
    if (conversation.skipping() || !conversation.drained()) conversation.sync(Route::hidden);
    conversation.query("rollback", Route::hidden);
  }
  context_.host.give_back(backend_, return_);
}

// Or the server would plan a check anew the first five times, at 20 times the cost of running it.
void Helper::force_generic_plans(bool force) {
  if (std::exchange(generic_plans_, force) == force) return;
  const std::string own = reading_.mirrored.text("plan_cache_mode");
  const std::string mode = force ? "force_generic_plan" : own.empty() ? "default" : own;
  backend_.conversation.run({"set local plan_cache_mode = " + mode}, Route::quiet);
}

void Helper::set_lock_timeout(std::string_view value) {
  if (std::exchange(lock_timeout_, value) == value) return;
  backend_.conversation.run(
      {"select pg_catalog.set_config('lock_timeout', $1, true)", {lock_timeout_}}, Route::quiet);
}

// Execution still locks TOAST tables and the catalog.
std::string Helper::late_lock_timeout(const Slot& slot) const {
  if (slot.is_held()) return std::string(kLockTimeout);
  const std::string own = reading_.mirrored.text("lock_timeout");
  const bool home_has_other_locks = !slot.span->is_whole() || slot.span->statements > 1;
  return own == "0" && home_has_other_locks ? std::string(kLateLockTimeout) : own;
}

void Helper::check(const std::vector<Guard>& guards) {
  if (!guards.empty()) force_generic_plans(true);
  for (const Guard& guard : guards) {
    backend_.conversation.run(
        sql::stamp_guard(guard.verdict->stamp), Route::quiet,
        [this, statement = guard.statement, at = context_.host.now()](const Answer& answer) {
          if (answer.ok()) relay::Shapes::confirm(*statement->shape, at);
          const bool interrupted = answer.error.sqlstate().starts_with("5");
          if (answer.outcome == Answer::Outcome::failed && !interrupted) stale_ = statement;
        });
  }
}

Helper::Start Helper::adapt(Start start, const Slot& slot) const {
  // The client's last transaction has ended, and so must its locks.
  start.anew = start.anew || view_ != start.view || (span_ && span_ != slot.span);
  const auto checked = slot.span->checked_at.find(slot.verdict);
  const bool covered = checked != slot.span->checked_at.end() &&
                       checked->second >= std::max(slot.arrived, context_.host.now() - kGuardLife);
  if (!covered) add_guard(start.guards, slot);
  // The catalog must be seen as it is now, not as of a snapshot.
  start.anew = start.anew || (start.view != View::read_committed && !start.guards.empty());
  return start;
}

void Helper::restart(View view) {
  pool::Conversation& conversation = backend_.conversation;
  conversation.run_unnamed("rollback", Route::quiet);
  conversation.run_unnamed(
      view == View::read_committed ? kBeginReadCommitted : kBeginRepeatableRead, Route::quiet);
  if (view == View::home_snapshot) {
    conversation.run_unnamed("set transaction snapshot '" + reading_.snapshot + "'", Route::quiet);
  }
  conversation.run(settings_, Route::quiet);
  view_ = view;
  generic_plans_ = false;
  lock_timeout_ = kLockTimeout;
}

// DDL may commit while the Parse waits for a lock, so the verdict is checked once it has them all.
// Under a snapshot that takes a transaction of its own, and the second Parse must not wait.
void Helper::prepare(const Slot& slot, const Start& start) {
  const relay::Statement& statement = *slot.request.statement;
  const std::string text = start.substitute_clock
                               ? sql::with_clock(statement.text, statement.dialect, reading_.clock)
                               : statement.text;
  const auto parse = [&](std::string_view lock_timeout) {
    set_lock_timeout(lock_timeout);
    backend_.conversation.parse({"", text, statement.types}, Route::quiet);
  };
  const bool has_snapshot = start.view != View::read_committed;
  if (!has_snapshot || !start.guards.empty()) {
    if (has_snapshot ? view_ != View::read_committed : start.anew) restart(View::read_committed);
    parse(kLockTimeout);
    check(start.guards);
  }
  if (has_snapshot) {
    if (start.anew) restart(start.view);
    parse(kNoLockWait);
  }
  if (statement.marks.parameters || slot.verdict->runs_user_code) force_generic_plans(false);
}

void Helper::run(Slot& slot, const Start& start) {
  slot_ = &slot;
  outbox_ = nullptr;
  state_ = State::busy;
  slot.helper = this;
  slot.lane = lane_;
  slot.stage = Stage::binding;
  slot.started = context_.host.now();
  span_ = slot.span;
  if (std::ranges::count(start.guards, slot.verdict, &Guard::verdict) > 0) {
    slot.span->checked_at[slot.verdict] = slot.started;
  }
  prepare(slot, start);

  pool::Conversation& conversation = backend_.conversation;
  // The server takes the plan and snapshot at Bind. Notices up to there will come from home.
  conversation.bind({"", "", slot.request.arguments}, Route::quiet);
  conversation.describe({}, Route::quiet, [this](Answer& answer) {
    if (!answer.ok()) return;
    slot_->columns = std::move(answer.columns);
    slot_->stage = Stage::running;
    slot_->bound = context_.host.now();
  });
  conversation.flush();
  set_lock_timeout(late_lock_timeout(slot));
  const bool ask_locks = slot.verdict->locks_late && slot.needs_locks();
  const auto on_done = [this](const Answer& answer) {
    if (state_ == State::broken) return;
    if (!answer.ok()) return fail(answer.error);
    slot_->late_locks = answer.value();
    finish();
  };
  conversation.execute({"", slot.request.row_limit}, Route::shown,
                       ask_locks ? nullptr : pool::Then(on_done));
  if (ask_locks) conversation.run({std::string(kAskLocks)}, Route::quiet, on_done);
  conversation.flush();
}

void Helper::finish() {
  slot_->stage = Stage::finished;
  slot_->finished = context_.host.now();
  slot_ = nullptr;
  state_ = State::ready;
}

void Helper::cancel() {
  return_ = pool::Return::abort;
  context_.host.cancel(backend_);
}

void Helper::ask_if_blocked(uint32_t pid, std::function<void(bool)> answer) {
  state_ = State::busy;
  backend_.conversation.run({std::string(kAskBlockers), {std::to_string(pid)}}, Route::quiet,
                            [this, answer = std::move(answer)](const Answer& blockers) {
                              if (blockers.ok()) state_ = State::ready;
                              answer(blockers.value() != "0");
                            });
  backend_.conversation.flush();
}

void Helper::on_reply(const pool::Owed& owed, const protocol::Piece& piece) {
  if (piece.type == 'E') {
    if (piece.first) fail(protocol::Error::decode(piece.body()));
  } else if (piece.type == 's' && slot_->needs_locks()) {
    // The portal outlives the request, and only home could be asked for its remaining rows.
    fail({});
  } else if (owed.request == 'E' && piece.type != 'S' && state_ == State::busy) {
    if (outbox_ != nullptr) return outbox_->from_helper(piece.bytes, piece.last);
    slot_->output.append(piece.bytes);
    slot_->output_mid_message = !piece.last;
  }
}

void Helper::on_lost(const protocol::Error& error) {
  fail(protocol::Error::statement("08006", "pgfan lost the connection that was sending these rows")
           .with_detail(error.message()));
}

void Helper::fail(const protocol::Error& error) {
  if (std::exchange(state_, State::broken) == State::broken || slot_ == nullptr) return;
  if (slot_->stage == Stage::running) slot_->error = error;
  slot_->stage = Stage::failed;
  slot_->finished = context_.host.now();
}

}  // namespace pgfan::fanout
