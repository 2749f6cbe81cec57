#include "proxy/login/handshake.h"

#include <fmt/core.h>

#include <optional>
#include <utility>

#include "protocol/startup.h"
#include "protocol/tls_session.h"
#include "protocol/wire.h"
#include "proxy/login/challenge.h"
#include "proxy/login/startup.h"

namespace pgfan::login {
namespace {

using protocol::Error;

// PostgreSQL's limit for a start-up message. Password messages are far smaller.
constexpr size_t kMaxMessageSize = 10000;
constexpr size_t kMaxCancelSecret = 256;
constexpr char kTlsHandshakeRecord = 0x16;

Error violation(std::string_view message) {
  return Error::fatal("08P01", message);
}

}  // namespace

class Handshake::Exchange final : public std::enable_shared_from_this<Exchange>,
                                  private protocol::Stream::Listener {
 public:
  Exchange(protocol::Loop& loop, int socket, PolicyInForce policy, Lookup lookup,
           std::function<void(Outcome)> done)
      : loop_(loop),
        policy_in_force_(std::move(policy)),
        policy_(policy_in_force_()),
        lookup_(std::move(lookup)),
        done_(std::move(done)),
        peer_(protocol::Address::peer_of(socket)),
        stream_(std::make_unique<protocol::Stream>(loop, socket)),
        deadline_(loop, [this] { on_deadline(); }) {
    if (!peer_.is_unix()) protocol::tune_tcp(socket, {});
    stream_->set_listener(this);
    deadline_.start(policy_->settings().login_timeout);
  }

 private:
  enum class Phase : uint8_t { silent, starting, looking_up, proving, over };
  // Each request for encryption may be made once.
  enum class Encryption : uint8_t { unasked, gss_declined, tls_declined, settled, direct_tls };

  void on_bytes(std::string_view bytes) override {
    if (phase_ == Phase::silent) {
      phase_ = Phase::starting;
      if (bytes.front() == kTlsHandshakeRecord) return start_direct_tls(bytes);
    }
    input_.append(bytes);
    proceed();
  }

  void on_drained() override {}

  // Probes leave before a start-up message, and psql leaves to ask its user for the password.
  void on_end_of_input() override {
    finish(Refused{input_.empty() ? "" : "the client left in the middle of a message"});
  }

  void on_broken(std::string_view /*cause*/) override {
    finish(Refused{stream_->is_tls() ? stream_->tls()->failure() : ""});
  }

  void on_deadline() {
    if (phase_ == Phase::silent) return finish(Refused{});
    refuse(Error::fatal("57014", phase_ == Phase::looking_up
                                     ? "auth.query gave no answer within auth.login_timeout"
                                     : "the login was not completed within auth.login_timeout"));
  }

  void proceed() {
    while ((phase_ == Phase::starting && take_opening()) ||
           (phase_ == Phase::proving && take_password())) {
    }
    if (phase_ == Phase::over) return;
    // Input so stays within one message and one read.
    stream_->set_reading(phase_ != Phase::looking_up);
    stream_->flush();
  }

  // The body of the message whose length is at `offset`, once it is whole.
  std::optional<std::string> take_message(size_t offset, size_t shortest, std::string_view name) {
    protocol::Reader reader(input_.view());
    reader.bytes(offset);
    const size_t length = reader.u32();
    if (!reader.ok()) return {};
    if (length < shortest || length > kMaxMessageSize) {
      refuse(violation(fmt::format("invalid length of {}", name)));
      return {};
    }
    std::string body(reader.bytes(length - 4));
    if (!reader.ok()) return {};
    input_.consume(offset + length);
    return body;
  }

  bool take_opening() {
    const auto message = take_message(0, 8, "startup packet");
    if (!message) return false;
    protocol::Reader reader(*message);
    const uint32_t code = reader.u32();
    if (encryption_ == Encryption::direct_tls && !stream_->tls()->agreed_on_alpn()) {
      refuse(violation("direct TLS needs the ALPN protocol \"postgresql\""));
    } else if (code == protocol::kCancelRequest) {
      read_cancel(reader);
    } else if (code == protocol::kSslRequest || code == protocol::kGssEncRequest) {
      answer_encryption_request(code, reader);
    } else if (code >> 16U == 3) {
      read_startup(code, reader.rest());
    } else {
      refuse(Error::fatal("0A000", fmt::format("unsupported frontend protocol {}.{}: pgfan "
                                               "supports 3.0 to 3.2",
                                               code >> 16U, code & 0xFFFFU)));
    }
    return true;
  }

  void start_direct_tls(std::string_view hello) {
    if (policy_->tls() == nullptr) {
      return finish(Refused{"the client began TLS, but tls.cert is not set"});
    }
    encryption_ = Encryption::direct_tls;
    start_tls(hello);
  }

  void start_tls(std::string_view first_bytes = {}) {
    end_point_ = policy_->tls()->end_point();
    stream_->start_tls(protocol::TlsSession::accept(*policy_->tls(), first_bytes));
  }

  void answer_encryption_request(uint32_t code, const protocol::Reader& rest) {
    const bool for_tls = code == protocol::kSslRequest;
    const Encryption other = for_tls ? Encryption::gss_declined : Encryption::tls_declined;
    if (!rest.finished() || (encryption_ != Encryption::unasked && encryption_ != other)) {
      return refuse(violation("unexpected request for encryption"));
    }
    // Anyone on the way could have written them, and they would pass for encrypted.
    if (!input_.empty()) return refuse(violation("received unencrypted data after SSL request"));

    const bool accepted = for_tls && policy_->tls() != nullptr && !peer_.is_unix();
    const Encryption declined = for_tls ? Encryption::tls_declined : Encryption::gss_declined;
    encryption_ = accepted || encryption_ == other ? Encryption::settled : declined;
    stream_->output().append(accepted ? "S" : "N");
    if (!accepted) return;
    // The first bytes of a connection always fit its socket.
    stream_->flush();
    start_tls();
  }

  // Taken without TLS even where that is required: most drivers cancel in the clear.
  void read_cancel(protocol::Reader& reader) {
    protocol::CancelKey key{.pid = reader.u32(), .secret = std::string(reader.rest())};
    if (key.secret.empty() || key.secret.size() > kMaxCancelSecret) {
      return finish(Refused{"invalid length of cancel request"});
    }
    finish(std::move(key));
  }

  void read_startup(uint32_t version, std::string_view body) {
    auto decoded = Startup::decode(version, body);
    if (const auto* error = std::get_if<Error>(&decoded)) return refuse(*error);
    startup_ = std::get<Startup>(std::move(decoded));
    // A connection held open across a reload must not keep the rights of the old config.
    policy_ = policy_in_force_();
    if (policy_->settings().tls_require && !stream_->is_tls() && !peer_.is_unix()) {
      return refuse(Error::fatal("28000", "pgfan requires TLS for this connection")
                        .with_hint("Connect with sslmode=require."));
    }
    startup_.negotiate(stream_->output());

    if (auto account = policy_->find(startup_.role())) return challenge(std::move(account));
    const pool::Upstream& upstream = *policy_->settings().upstream;
    if (startup_.role() == upstream.user()) {
      const std::string_view obstacle = policy_->passwordless_obstacle(stream_->socket());
      if (obstacle.empty()) return admit(upstream.credentials());
      why_no_account_ = obstacle;
    }
    if (policy_->auth_query().empty()) return challenge(nullptr);
    look_up();
  }

  void look_up() {
    phase_ = Phase::looking_up;
    lookup_(startup_.role(), startup_.database(),
            [weak = weak_from_this()](const std::variant<protocol::Rows, Error>& reply) {
              const auto self = weak.lock();
              if (!self || self->phase_ != Phase::looking_up) return;
              self->read_lookup(reply);
              self->proceed();
            });
  }

  void read_lookup(const std::variant<protocol::Rows, Error>& reply) {
    // The server's own words are not for someone who has not logged in.
    const Error failed = Error::fatal("08006", "pgfan could not run auth.query")
                             .with_hint("pgfan's log has the cause.");
    if (const auto* error = std::get_if<Error>(&reply)) return refuse(failed, error->message());
    const auto& rows = std::get<protocol::Rows>(reply);
    if (rows.empty()) return challenge(nullptr);
    if (rows.size() > 1 || rows.front().size() != 2) {
      return refuse(failed, "it must return at most one row, of role and password");
    }
    const std::optional<std::string>& role = rows[0][0];
    if (role != startup_.role()) {
      if (role) why_no_account_ = "auth.query returned another role";
      return challenge(nullptr);
    }
    why_no_account_ = "the role has no usable password";
    challenge(Account::from_secret(rows[0][1].value_or(""), policy_->salt_for(*role)));
  }

  void challenge(std::shared_ptr<const Account> account) {
    phase_ = Phase::proving;
    if (account) why_no_account_ = {};
    challenge_.emplace(std::move(account), policy_->salt_for(startup_.role()), end_point_,
                       stream_->output());
  }

  bool take_password() {
    if (input_.view().starts_with('X')) {
      finish(Refused{});
    } else if (!input_.empty() && !input_.view().starts_with('p')) {
      refuse(violation("expected a password message"));
    } else if (const auto body = take_message(1, 4, "password message")) {
      judge(challenge_->read(*body, stream_->output()));
      return true;
    }
    return false;
  }

  void judge(const Challenge::Step& step) {
    if (const auto* proved = std::get_if<Challenge::Proved>(&step)) return admit(*proved);
    if (const auto* error = std::get_if<Error>(&step)) return refuse(*error);
    if (std::holds_alternative<Challenge::Continues>(step)) return;
    refuse(Error::fatal("28P01", fmt::format("password authentication failed for user \"{}\"",
                                             startup_.role())),
           why_no_account_);
  }

  void admit(std::shared_ptr<const pool::Credentials> credentials) {
    finish(Admission{.stream = nullptr,
                     .startup = std::move(startup_.parameters),
                     .credentials = std::move(credentials),
                     .early_bytes = std::string(input_.view()),
                     .peer = peer_.text(),
                     .cancel_secret_size = startup_.cancel_secret_size()});
  }

  // `private_cause` goes to the log only.
  void refuse(const Error& error, std::string_view private_cause = {}) {
    error.encode(stream_->output());
    stream_->flush();
    std::string cause(error.message());
    if (!private_cause.empty()) cause.append(": ").append(private_cause);
    finish(Refused{std::move(cause)});
  }

  void finish(Outcome outcome) {
    phase_ = Phase::over;
    deadline_.stop();
    stream_->set_listener(nullptr);
    outcome_ = std::move(outcome);
    loop_.defer([weak = weak_from_this()] {
      if (const auto self = weak.lock()) self->report();
    });
  }

  void report() {
    if (auto* admission = std::get_if<Admission>(&outcome_)) admission->stream = std::move(stream_);
    if (auto* refused = std::get_if<Refused>(&outcome_)) {
      refused->peer = peer_.text();
      stream_.reset();
    }
    std::exchange(done_, nullptr)(std::move(outcome_));
  }

  protocol::Loop& loop_;
  PolicyInForce policy_in_force_;
  // Taken again at the start-up message.
  std::shared_ptr<const Policy> policy_;
  Lookup lookup_;
  std::function<void(Outcome)> done_;
  protocol::Address peer_;
  std::unique_ptr<protocol::Stream> stream_;
  protocol::Timer deadline_;
  protocol::Buffer input_;
  // The channel-binding hash of the certificate that this client was shown.
  std::string end_point_;
  Startup startup_;
  std::optional<Challenge> challenge_;
  std::string_view why_no_account_ = "pgfan does not know the role";
  Outcome outcome_;
  Phase phase_ = Phase::silent;
  Encryption encryption_ = Encryption::unasked;
};

Handshake::Handshake(protocol::Loop& loop, int socket, PolicyInForce policy, Lookup lookup,
                     std::function<void(Outcome)> done)
    : exchange_(std::make_shared<Exchange>(loop, socket, std::move(policy), std::move(lookup),
                                           std::move(done))) {}

Handshake::~Handshake() = default;

}  // namespace pgfan::login
