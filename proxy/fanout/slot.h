#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>
#include <optional>
#include <string>

#include "proxy/fanout/read_ahead.h"
#include "proxy/fanout/rules.h"

namespace pgfan::fanout {

class Helper;

// One of the client's transactions, as far as it lies in a wave.
struct Span {
  // It is the transaction in which home was asked for its state.
  bool is_first = false;
  // Nothing of it came before the wave, and no BEGIN keeps it open.
  bool begins_here = false;
  bool closed = false;
  int statements = 0;
  int clock_users = 0;
  // When a helper checked the verdict of one of its statements. That helper, and then home, keeps
  // the statement's locks to the end.
  absl::flat_hash_map<relay::VerdictPtr, Time> checked_at = {};

  [[nodiscard]] bool is_whole() const { return begins_here && closed; }
};

// One read of a wave, from its arrival until the client has its answer.
struct Slot {
  enum class Stage : uint8_t { waiting, binding, running, finished, failed };

  // Of an unclaimed guess, the positions mean nothing.
  relay::KeptRequest request;
  relay::VerdictPtr verdict;
  std::shared_ptr<Span> span;
  sql::ClockUse clock = sql::ClockUse::none;

  std::optional<Guess> guess;
  bool claimed = true;
  // The write log's mark for its tables when it started.
  uint64_t writes_before = 0;

  Stage stage = Stage::waiting;
  // Which helper has or had it, counting from one. Zero for home.
  int lane = 0;
  // That helper, while its loan lasts.
  Helper* helper = nullptr;
  // Why it ran, or will run, on home.
  Barrier reason;

  // What a helper has said of it.
  std::string columns;
  protocol::Buffer output;
  bool output_mid_message = false;
  // A FROM list of the tables that it locked while it ran.
  std::string late_locks;
  std::optional<protocol::Error> error;
  bool was_paused = false;

  Time arrived;
  Time started;
  Time bound;
  Time finished;

  // Home's transaction goes on after it, so home must get its locks before the helper lets go.
  [[nodiscard]] bool needs_locks() const { return !(span->is_whole() && request.syncs); }
  // Whether its answer can be used shows only at its end: it may yet meet a lock, or be suspended.
  [[nodiscard]] bool is_held() const {
    return guess || verdict->locks_late || (request.row_limit > 0 && needs_locks());
  }
};

}  // namespace pgfan::fanout
