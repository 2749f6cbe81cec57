#pragma once

#include <optional>

#include "metrics/labels.h"
#include "proxy/relay/reader.h"
#include "proxy/sql/verdict.h"

// Which statements may leave home, going by the statement alone. `pgfan explain` asks the same.
namespace pgfan::fanout {

using Barrier = std::optional<metrics::HomeReason>;

// Why the statement can be no part of a wave. With no verdict, only its first words are judged.
Barrier barrier(const relay::Statement& statement, const sql::Verdict* verdict);

// Whether a statement of a Query does the same when sent as Parse, Bind and Execute.
bool is_convertible(const relay::Statement& statement, const sql::Verdict* verdict);
// Whether a Query that holds it must reach the server in one piece.
bool needs_whole_query(const relay::Statement& statement, const sql::Verdict* verdict);
bool may_read_clock(const relay::Statement& statement, const sql::Verdict* verdict);

// Whether the statement may run on a helper under pgfan.independent.
bool may_be_independent(const relay::Statement& statement, const sql::Verdict* verdict);

// Whether parsing it again would give what the client's earlier Parse gave.
bool is_reproducible(const relay::Request& request);
// Whether home, which goes on with the objects that it found at the Parse, may mean others than a
// helper would find now.
bool may_mean_others(const relay::Request& request, const relay::VerdictPtr& verdict);
// It is all of its transaction, if one begins with it.
bool ends_alone(const relay::Request& request);

}  // namespace pgfan::fanout
