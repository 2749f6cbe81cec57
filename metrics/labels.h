#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace pgfan::metrics {

// Why a statement of a batch ran on home. The names are the values of the `reason` label.
enum class HomeReason : uint8_t {
  // What the statement is.
  write,
  utility,
  volatile_function,
  session_state,
  dynamic_sql,
  foreign_table,
  unparsed,
  // Where it stands.
  temporary_object,
  hidden_clock,
  cursor,
  after_write,
  isolation,
  failed_transaction,
  // What it would gain, and what there was to lend.
  wave_head,
  small_gain,
  cap,
  no_helper,
  unplanned,
  redone,
};

// What keeps a client on its backend in transaction mode.
enum class PinReason : uint8_t {
  temporary_object,
  listen,
  advisory_lock,
  held_cursor,
  sql_prepare,
  sequence_value,
  unknown_state,
};

// Why a read-ahead guess was not served.
enum class DropReason : uint8_t { mismatch, write, gap, age, failed };

enum class BackendState : uint8_t { connecting, idle, home, helper, resetting, closing };

// clang-format off
constexpr std::string_view name(HomeReason value) {
  switch (value) {
    case HomeReason::write: return "write";
    case HomeReason::utility: return "utility";
    case HomeReason::volatile_function: return "volatile_function";
    case HomeReason::session_state: return "session_state";
    case HomeReason::dynamic_sql: return "dynamic_sql";
    case HomeReason::foreign_table: return "foreign_table";
    case HomeReason::unparsed: return "unparsed";
    case HomeReason::temporary_object: return "temporary_object";
    case HomeReason::hidden_clock: return "hidden_clock";
    case HomeReason::cursor: return "cursor";
    case HomeReason::after_write: return "after_write";
    case HomeReason::isolation: return "isolation";
    case HomeReason::failed_transaction: return "failed_transaction";
    case HomeReason::wave_head: return "wave_head";
    case HomeReason::small_gain: return "small_gain";
    case HomeReason::cap: return "cap";
    case HomeReason::no_helper: return "no_helper";
    case HomeReason::unplanned: return "unplanned";
    case HomeReason::redone: return "redone";
  }
  return {};
}

constexpr std::string_view name(PinReason value) {
  switch (value) {
    case PinReason::temporary_object: return "temporary_object";
    case PinReason::listen: return "listen";
    case PinReason::advisory_lock: return "advisory_lock";
    case PinReason::held_cursor: return "held_cursor";
    case PinReason::sql_prepare: return "sql_prepare";
    case PinReason::sequence_value: return "sequence_value";
    case PinReason::unknown_state: return "unknown_state";
  }
  return {};
}

constexpr std::string_view name(DropReason value) {
  switch (value) {
    case DropReason::mismatch: return "mismatch";
    case DropReason::write: return "write";
    case DropReason::gap: return "gap";
    case DropReason::age: return "age";
    case DropReason::failed: return "failed";
  }
  return {};
}

constexpr std::string_view name(BackendState value) {
  switch (value) {
    case BackendState::connecting: return "connecting";
    case BackendState::idle: return "idle";
    case BackendState::home: return "home";
    case BackendState::helper: return "helper";
    case BackendState::resetting: return "resetting";
    case BackendState::closing: return "closing";
  }
  return {};
}
// clang-format on

// How many values a label has. The compiler sees to it that name() knows every one.
template <typename Label>
consteval size_t value_count() {
  size_t count = 0;
  while (!name(static_cast<Label>(count)).empty()) ++count;
  return count;
}

}  // namespace pgfan::metrics
