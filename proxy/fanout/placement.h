#pragma once

#include <variant>

#include "proxy/fanout/helper.h"

namespace pgfan::fanout {

// How a helper must start a read to give home's answer, or why none can.
using Placement = std::variant<Helper::Start, metrics::HomeReason>;

// Leaves the guards to the caller.
Placement place(const Slot& slot, const relay::Reading& home);

}  // namespace pgfan::fanout
