#include "proxy/server/overflow.h"

#include <spdlog/spdlog.h>

#include "protocol/error.h"
#include "proxy/login/handshake.h"

namespace pgfan::server {
namespace {

constexpr Duration kPatience = std::chrono::seconds(2);
constexpr Duration kWarningInterval = std::chrono::seconds(10);
constexpr std::string_view kCause = "pgfan is out of file descriptors";
constexpr std::string_view kCure = "Raise its limit (ulimit -n, or LimitNOFILE under systemd).";

protocol::Error out_of_descriptors() {
  return protocol::Error::fatal("53300", kCause).with_hint(kCure);
}

}  // namespace

struct Overflow::Refusal {
  Refusal(protocol::Loop& loop, std::function<void()> remove) : end(loop, std::move(remove)) {}

  protocol::Timer end;
  std::optional<login::Handshake> handshake;
};

Overflow::Overflow(protocol::Loop& loop, Service& service) : loop_(loop), service_(service) {}
Overflow::~Overflow() = default;

void Overflow::refuse(Descriptor socket, std::shared_ptr<const login::Policy> policy) {
  const uint64_t id = ++refused_;
  if (!warned_at_ || Clock::now() - *warned_at_ >= kWarningInterval) {
    warned_at_ = Clock::now();
    spdlog::warn("{}; clients refused so far: {}. {}", kCause, refused_, kCure);
  }

  const auto remove = [this, id] { refusals_.erase(id); };
  Refusal& refusal = *(refusals_[id] = std::make_unique<Refusal>(loop_, remove));
  refusal.end.start(kPatience);
  refusal.handshake.emplace(
      loop_, socket.release(), [policy = std::move(policy)] { return policy; },
      [](const std::string& /*role*/, const std::string& /*database*/,
         const login::LookupReply& reply) { reply(out_of_descriptors()); },
      [this, remove](login::Outcome outcome) {
        if (const auto* key = std::get_if<protocol::CancelKey>(&outcome)) {
          return service_.cancel(*key, [this, remove] { loop_.post(remove); });
        }
        if (auto* admission = std::get_if<login::Admission>(&outcome)) {
          out_of_descriptors().encode(admission->stream->output());
          admission->stream->flush();
        }
        remove();
      });
}

}  // namespace pgfan::server
