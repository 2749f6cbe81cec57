#include "pool/dial.h"

#include <deque>
#include <optional>
#include <utility>

#include "pool/attempt.h"
#include "protocol/resolver.h"
#include "protocol/wire.h"

namespace pgfan::pool {
namespace {

using Kind = Attempt::Failure::Kind;
using SslMode = Upstream::SslMode;
using Target = Upstream::Target;
using Tls = Endpoint::Tls;

// Empty if the server is of the kind that target_session_attrs asks for.
std::string_view mismatch(Target target, const ServerFacts& server) {
  switch (target) {
    case Target::read_write:
      return server.is_read_only == false ? "" : "its sessions are read-only";
    case Target::read_only:
      return server.is_read_only == true ? "" : "its sessions are not read-only";
    case Target::primary:
      return server.is_standby == false ? "" : "it is a standby";
    case Target::standby:
    case Target::prefer_standby:
      return server.is_standby == true ? "" : "it is not a standby";
    case Target::any:
      break;
  }
  return "";
}

Tls first_choice(SslMode mode, const protocol::Address& address) {
  if (address.is_unix() || mode < SslMode::prefer) return Tls::off;
  return mode == SslMode::prefer ? Tls::wanted : Tls::required;
}

}  // namespace

// Walks the hosts and their addresses in libpq's order.
class Dial::Search : public std::enable_shared_from_this<Search> {
 public:
  Search(protocol::Loop& loop, std::shared_ptr<const Upstream> upstream,
         protocol::Parameters startup, std::shared_ptr<const Credentials> credentials,
         std::function<void(Result)> done)
      : loop_(loop),
        upstream_(std::move(upstream)),
        startup_(upstream_->startup_for(std::move(startup))),
        credentials_(std::move(credentials)),
        done_(std::move(done)),
        target_(route().target),
        deadline_(loop, [this] { pass_over(cannot_connect(*host_, "connect_timeout expired")); }) {}

  void try_next() {
    if (!addresses_.empty()) {
      address_ = addresses_.front();
      addresses_.pop_front();
      start_deadline();
      return attempt(first_choice(route().ssl_mode, address_));
    }
    if (next_host_ == route().hosts.size() && target_ == Target::prefer_standby) {
      target_ = Target::any;
      next_host_ = 0;
      failures_.clear();
    }
    if (next_host_ == route().hosts.size()) return give_up();
    host_ = &route().hosts[next_host_++];
    find_addresses();
  }

 private:
  [[nodiscard]] const Upstream::Route& route() const { return upstream_->route(); }

  void start_deadline() {
    if (route().connect_timeout > Duration::zero()) deadline_.start(route().connect_timeout);
  }

  void find_addresses() {
    const auto known =
        host_->is_unix() ? protocol::Address::unix_path(host_->socket_path())
                         : protocol::Address::numeric(
                               host_->address.empty() ? host_->name : host_->address, host_->port);
    if (known) {
      addresses_.push_back(*known);
      return try_next();
    }
    start_deadline();
    resolver_.emplace(loop_, host_->name, host_->port,
                      [this](const std::vector<protocol::Address>& found, std::string_view cause) {
                        if (found.empty()) return pass_over(cannot_connect(*host_, cause));
                        addresses_.assign(found.begin(), found.end());
                        try_next();
                      });
  }

  void attempt(Tls tls) {
    attempt_.emplace(loop_, Endpoint{upstream_, host_, address_, tls}, startup_, credentials_,
                     [this](Attempt::Result result) {
                       // Out of the stream's callback, where nothing may be destroyed.
                       result_ = std::move(result);
                       loop_.defer([search = weak_from_this()] {
                         if (const auto alive = search.lock()) alive->judge();
                       });
                     });
  }

  void judge() {
    if (!result_) return;
    Attempt::Result result = std::move(*result_);
    result_.reset();
    attempt_.reset();
    auto* opened = std::get_if<Opened>(&result);
    if (opened == nullptr) return recover(std::get<Attempt::Failure>(std::move(result)));
    const std::string_view cause = mismatch(target_, opened->server);
    if (cause.empty()) return finish(std::move(*opened));
    {
      const protocol::Writer terminate(opened->stream->output(), 'X');
    }
    opened->stream->flush();
    addresses_.clear();
    pass_over(cannot_connect(*host_, cause));
  }

  void recover(Attempt::Failure failure) {
    const bool other_way_may_work = failure.kind == Kind::tls || failure.kind == Kind::not_allowed;
    const SslMode retrying_mode = failure.used_tls ? SslMode::prefer : SslMode::allow;
    if (other_way_may_work && !first_failure_ && route().ssl_mode == retrying_mode &&
        !address_.is_unix()) {
      const Tls other = failure.used_tls ? Tls::off : Tls::wanted;
      first_failure_ = std::move(failure.error);
      return attempt(other);
    }
    if (first_failure_) {
      failure.error.with_detail("The try before, with TLS " +
                                std::string(route().ssl_mode == SslMode::prefer ? "on" : "off") +
                                ", failed too: " + std::string(first_failure_->message()));
    }
    if (failure.kind == Kind::refused || failure.kind == Kind::not_allowed) {
      return finish(std::move(failure.error));
    }
    if (failure.kind == Kind::not_ready) addresses_.clear();
    pass_over(std::move(failure.error));
  }

  void pass_over(protocol::Error error) {
    failures_.push_back(std::move(error));
    deadline_.stop();
    resolver_.reset();
    attempt_.reset();
    result_.reset();
    first_failure_.reset();
    try_next();
  }

  void give_up() {
    protocol::Error last = std::move(failures_.back());
    failures_.pop_back();
    std::string detail(last.get('D'));
    for (const protocol::Error& failure : failures_) {
      if (failure.message() == last.message()) continue;
      detail.append(detail.empty() ? "" : "\n").append(failure.message());
    }
    if (!detail.empty()) last.with_detail(detail);
    finish(std::move(last));
  }

  // May destroy this.
  void finish(Result result) {
    deadline_.stop();
    std::exchange(done_, nullptr)(std::move(result));
  }

  protocol::Loop& loop_;
  std::shared_ptr<const Upstream> upstream_;
  protocol::Parameters startup_;
  std::shared_ptr<const Credentials> credentials_;
  std::function<void(Result)> done_;
  Target target_;
  protocol::Timer deadline_;

  size_t next_host_ = 0;
  const Upstream::Host* host_ = nullptr;
  std::optional<protocol::Resolver> resolver_;
  std::deque<protocol::Address> addresses_;
  protocol::Address address_;
  std::optional<Attempt> attempt_;
  std::optional<Attempt::Result> result_;
  // Set during the second try at one address, which sslmode allow and prefer permit.
  std::optional<protocol::Error> first_failure_;
  std::vector<protocol::Error> failures_;
};

Dial::Dial(protocol::Loop& loop, std::shared_ptr<const Upstream> upstream,
           protocol::Parameters startup, std::shared_ptr<const Credentials> credentials,
           std::function<void(Result)> done)
    : search_(std::make_shared<Search>(loop, std::move(upstream), std::move(startup),
                                       std::move(credentials), std::move(done))) {
  search_->try_next();
}

Dial::~Dial() = default;

}  // namespace pgfan::pool
