#include "protocol/resolver.h"

#include <uv.h>

#include <utility>

namespace pgfan::protocol {

struct Resolver::Request {
  uv_getaddrinfo_t lookup{};
  Done done;
  // Set while libuv holds the request.
  std::shared_ptr<Request> self;

  void finish(int status, addrinfo* found) {
    const auto alive = std::move(self);
    std::vector<Address> addresses;
    for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
      addresses.emplace_back(entry->ai_addr, entry->ai_addrlen);
    }
    uv_freeaddrinfo(found);
    if (!done) return;
    std::exchange(done, nullptr)(std::move(addresses), status < 0 ? uv_strerror(status) : "");
  }
};

Resolver::Resolver(Loop& loop, const std::string& name, uint16_t port, Done done)
    : request_(std::make_shared<Request>()) {
  request_->done = std::move(done);
  request_->lookup.data = request_.get();
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  const int status = uv_getaddrinfo(
      loop.native(), &request_->lookup,
      [](uv_getaddrinfo_t* lookup, int result, addrinfo* found) {
        static_cast<Request*>(lookup->data)->finish(result, found);
      },
      name.c_str(), std::to_string(port).c_str(), &hints);
  if (status < 0) {
    loop.defer([request = request_, status] { request->finish(status, nullptr); });
  } else {
    request_->self = request_;
  }
}

Resolver::~Resolver() {
  request_->done = nullptr;
  // NOLINTNEXTLINE(*-reinterpret-cast): every libuv request begins with the fields of uv_req_t
  if (request_->self) uv_cancel(reinterpret_cast<uv_req_t*>(&request_->lookup));
}

}  // namespace pgfan::protocol
