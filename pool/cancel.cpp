#include "pool/cancel.h"

#include <utility>

#include "protocol/startup.h"
#include "protocol/wire.h"

namespace pgfan::pool {
namespace {

constexpr Duration kDeadline = std::chrono::seconds(5);

protocol::Buffer request_for(const protocol::CancelKey& key) {
  protocol::Buffer request;
  protocol::Writer(request).u32(protocol::kCancelRequest).u32(key.pid).bytes(key.secret);
  return request;
}

// Owned by the loop until it is over.
class Cancel final : Link::Owner {
 public:
  Cancel(protocol::Loop& loop, const CancelTarget& target, std::function<void(bool)> done)
      : loop_(loop),
        done_(std::move(done)),
        deadline_(loop, [this] { finish(false); }),
        link_(loop, target.endpoint, request_for(target.key), *this) {
    deadline_.start(kDeadline);
  }

 private:
  // A server that took the request says nothing.
  void on_bytes(std::string_view /*bytes*/) override { finish(false); }
  void on_closed() override { finish(true); }
  void on_failure(std::string_view /*cause*/) override { finish(false); }

  void finish(bool delivered) {
    if (!done_) return;
    loop_.defer([this, done = std::exchange(done_, nullptr), delivered] {
      loop_.release(this);
      done(delivered);
    });
  }

  protocol::Loop& loop_;
  std::function<void(bool)> done_;
  protocol::Timer deadline_;
  Link link_;
};

}  // namespace

void send_cancel(protocol::Loop& loop, std::shared_ptr<const CancelTarget> target,
                 std::function<void(bool delivered)> done) {
  if (!done) done = [](bool) {};
  loop.keep(std::make_shared<Cancel>(loop, *target, std::move(done)));
}

}  // namespace pgfan::pool
