#pragma once

#include <uv.h>

namespace pgfan::protocol {

// Every libuv handle begins with the fields of uv_handle_t.
template <typename Handle>
uv_handle_t* as_handle(Handle* handle) {
  return reinterpret_cast<uv_handle_t*>(handle);  // NOLINT(*-reinterpret-cast)
}

}  // namespace pgfan::protocol
