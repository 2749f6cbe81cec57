#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <variant>

#include "pool/dial.h"
#include "pool/link.h"
#include "pool/prover.h"
#include "protocol/framer.h"

namespace pgfan::pool {

// One login at one endpoint, up to an idle backend whose facts are known.
class Attempt final : private Link::Owner {
 public:
  struct Failure {
    enum class Kind : uint8_t {
      unreachable,
      // TLS was agreed on and then failed.
      tls,
      // pg_hba.conf may allow what it just refused, with TLS or without.
      not_allowed,
      // Starting up or shutting down.
      not_ready,
      refused,
    };
    Kind kind;
    bool used_tls;
    protocol::Error error;
  };
  using Result = std::variant<Opened, Failure>;

  // `done` is called once, inside a callback of the stream, so it must destroy neither this nor the
  // stream.
  Attempt(protocol::Loop& loop, Endpoint endpoint, const protocol::Parameters& startup,
          std::shared_ptr<const Credentials> credentials, std::function<void(Result)> done);

 private:
  enum class Phase : uint8_t { proving, greeting, asking, timing, idle, over };

  void on_bytes(std::string_view bytes) override;
  void on_closed() override;
  void on_failure(std::string_view cause) override;

  [[nodiscard]] bool may_begin(std::string_view bytes) const;
  // False if the message is malformed or out of turn.
  bool read(const protocol::Piece& message);
  void read_authentication(std::string_view body);
  void read_error(protocol::Error error);
  void advance();
  void send_sync();
  void succeed();
  void fail(Failure::Kind kind, protocol::Error error);

  std::string role_;
  std::shared_ptr<const Credentials> credentials_;
  std::function<void(Result)> done_;
  std::optional<Prover> prover_;
  protocol::Framer framer_;
  protocol::CancelKey key_;
  protocol::Rows facts_;
  Opened opened_;
  size_t received_ = 0;
  int syncs_ = 0;
  Time sync_sent_;
  Phase phase_ = Phase::proving;
  Link link_;
};

// The error for a host that could not be used.
protocol::Error cannot_connect(const Upstream::Host& host, std::string_view cause);

}  // namespace pgfan::pool
