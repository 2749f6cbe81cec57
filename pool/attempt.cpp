#include "pool/attempt.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "pool/cancel.h"
#include "protocol/messages.h"
#include "protocol/startup.h"
#include "protocol/tls_session.h"

namespace pgfan::pool {
namespace {

using Kind = Attempt::Failure::Kind;

// A real login is a few kilobytes, and more only when the client asked for debugging notices.
constexpr size_t kMaxReceived = size_t{4} << 20U;
constexpr size_t kMaxAuthenticationSize = 30000;
constexpr int kMaxSyncs = 3;
// A round trip this short was not held up by anything, so more samples would not improve on it.
constexpr Duration kUndisturbed = std::chrono::microseconds(100);
constexpr std::string_view kGarbled = "it does not follow the PostgreSQL protocol";

protocol::Buffer startup_message(const protocol::Parameters& parameters) {
  protocol::Buffer message;
  {
    protocol::Writer writer(message);
    writer.u32(protocol::kVersion30);
    for (const auto& [name, value] : parameters) writer.cstring(name).cstring(value);
    writer.byte('\0');
  }
  return message;
}

}  // namespace

protocol::Error cannot_connect(const Upstream::Host& host, std::string_view cause) {
  return protocol::Error::fatal("08006", fmt::format("pgfan cannot connect to the server at {}: {}",
                                                     host.description(), cause));
}

Attempt::Attempt(protocol::Loop& loop, Endpoint endpoint, const protocol::Parameters& startup,
                 std::shared_ptr<const Credentials> credentials, std::function<void(Result)> done)
    : role_(startup.contains("user") ? startup.at("user") : ""),
      credentials_(std::move(credentials)),
      done_(std::move(done)),
      link_(loop, std::move(endpoint), startup_message(startup), *this) {}

void Attempt::on_bytes(std::string_view bytes) {
  received_ += bytes.size();
  if (received_ > kMaxReceived) return on_failure(kGarbled);
  while (phase_ != Phase::over && !bytes.empty()) {
    if (framer_.between_messages() && !may_begin(bytes)) return on_failure(kGarbled);
    const auto message = framer_.next(bytes);
    if (framer_.failed() || (message && !read(*message))) return on_failure(kGarbled);
  }
  if (phase_ == Phase::idle && framer_.between_messages()) return succeed();
  if (phase_ != Phase::over) link_.stream().flush();
}

// Tells another protocol from ours at once, without waiting for a "message" of a gigabyte.
bool Attempt::may_begin(std::string_view bytes) const {
  const bool proving = phase_ == Phase::proving;
  const std::string_view types = proving ? "REN" : "ENSKZTDCA";
  if (types.find(bytes.front()) == std::string_view::npos) return false;
  return bytes.size() < protocol::kHeaderSize ||
         protocol::declared_size(bytes) <=
             (proving ? kMaxAuthenticationSize : protocol::Framer::kWholeLimit);
}

bool Attempt::read(const protocol::Piece& message) {
  if (!message.whole()) return false;
  protocol::Reader reader(message.body());
  switch (message.type) {
    case 'R':
      read_authentication(message.body());
      return true;
    case 'E':
      read_error(protocol::Error::decode(message.body()));
      return true;
    case 'S': {
      const auto status = protocol::ParameterStatus::decode(message.body());
      if (status) opened_.reported[std::string(status->name)] = status->value;
      return status.has_value();
    }
    case 'K':
      key_.pid = reader.u32();
      key_.secret = reader.bytes(4);
      return reader.finished();
    case 'D':
      return phase_ == Phase::asking && protocol::decode_rows(message.bytes, facts_);
    case 'Z':
      if (message.body() != "I" || phase_ == Phase::idle) return false;
      advance();
      return true;
    default:
      return true;
  }
}

void Attempt::read_authentication(std::string_view body) {
  if (!prover_) {
    const Endpoint& endpoint = link_.endpoint();
    const protocol::TlsSession* tls = link_.stream().tls();
    prover_.emplace(role_, credentials_,
                    Prover::Channel{.is_private = tls != nullptr || endpoint.address.is_local(),
                                    .end_point = tls == nullptr ? "" : tls->peer_end_point(),
                                    .binding = endpoint.upstream->route().channel_binding});
  }
  if (auto error = prover_->answer(body, link_.stream().output())) {
    return fail(Kind::refused, std::move(*error));
  }
  if (prover_->is_accepted()) phase_ = Phase::greeting;
}

void Attempt::read_error(protocol::Error error) {
  if (phase_ == Phase::asking && !error.is_fatal()) return facts_.clear();
  if (error.message().empty() || error.sqlstate().empty()) return on_failure(kGarbled);
  Kind kind = Kind::refused;
  if (error.sqlstate().starts_with("57P0")) kind = Kind::not_ready;
  if (error.sqlstate() == "28000" && phase_ == Phase::proving) kind = Kind::not_allowed;
  if (!error.is_fatal()) error.set('S', "FATAL").set('V', "FATAL");
  fail(kind, std::move(error));
}

// Called for each ReadyForQuery.
void Attempt::advance() {
  ServerFacts& server = opened_.server;
  if (phase_ == Phase::greeting) {
    protocol::Query{ServerFacts::kQuery}.encode(link_.stream().output());
    phase_ = Phase::asking;
  } else if (phase_ == Phase::asking) {
    server.learn(facts_.empty() ? protocol::Row() : facts_.front(), opened_.reported);
    send_sync();
  } else {
    const Duration sample = Clock::now() - sync_sent_;
    server.round_trip = syncs_ == 1 ? sample : std::min(server.round_trip, sample);
    phase_ = Phase::idle;
    if (syncs_ < kMaxSyncs && sample > kUndisturbed) send_sync();
  }
}

void Attempt::send_sync() {
  {
    const protocol::Writer sync(link_.stream().output(), 'S');
  }
  ++syncs_;
  sync_sent_ = Clock::now();
  phase_ = Phase::timing;
}

void Attempt::succeed() {
  phase_ = Phase::over;
  Endpoint endpoint = link_.endpoint();
  endpoint.tls = link_.is_tls() ? Endpoint::Tls::required : Endpoint::Tls::off;
  opened_.pid = key_.pid;
  opened_.cancel_target = std::make_shared<CancelTarget>(CancelTarget{std::move(endpoint), key_});
  opened_.stream = link_.release();
  done_(std::move(opened_));
}

void Attempt::on_closed() {
  on_failure("it closed the connection during the login");
}

void Attempt::on_failure(std::string_view cause) {
  fail(link_.is_tls() && received_ == 0 ? Kind::tls : Kind::unreachable,
       cannot_connect(*link_.endpoint().host, cause));
}

void Attempt::fail(Kind kind, protocol::Error error) {
  if (std::exchange(phase_, Phase::over) == Phase::over) return;
  done_(Failure{.kind = kind, .used_tls = link_.is_tls(), .error = std::move(error)});
}

}  // namespace pgfan::pool
