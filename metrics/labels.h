#pragma once

#include <cstdint>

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

}  // namespace pgfan::metrics
