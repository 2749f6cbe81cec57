#pragma once

#include "proxy/config/config.h"

namespace pgfan::server {

// Points spdlog's default logger at standard error. Call it before any other thread starts.
void open_log();

// Any thread. An event is one line of at most about 8 KiB of message, whatever bytes that holds.
void configure_log(const config::Log& log);

}  // namespace pgfan::server
