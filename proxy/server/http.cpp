#include "proxy/server/http.h"

#include "protocol/stream.h"

namespace pgfan::server {
namespace {

constexpr size_t kMaxConnections = 64;
constexpr size_t kMaxHead = size_t{32} << 10U;
constexpr Duration kPatience = std::chrono::seconds(10);

}  // namespace

class Http::Connection final : protocol::Stream::Listener {
 public:
  Connection(Http& http, Descriptor socket, std::function<void()> remove)
      : endpoint_(http.endpoint_),
        stream_(http.loop_, socket.release()),
        end_(http.loop_, std::move(remove)) {
    stream_.set_listener(this);
    end_.start(kPatience);
  }

 private:
  enum class State : uint8_t { reading, answered, peer_done };

  void on_bytes(std::string_view bytes) override {
    // Reading on matters: closing with unread input would reset the connection and lose the answer.
    if (state_ != State::reading) return;
    const size_t searched = head_.size() - std::min<size_t>(head_.size(), 2);
    head_.append(bytes.substr(0, kMaxHead - head_.size()));
    const bool whole = head_.find("\n\r\n", searched) != std::string::npos ||
                       head_.find("\n\n", searched) != std::string::npos;
    if (!whole && head_.size() < kMaxHead) return;

    state_ = State::answered;
    stream_.output().append(endpoint_.respond(head_));
    stream_.flush();
    stream_.end_output();
  }
  void on_end_of_input() override {
    state_ = State::peer_done;
    if (stream_.output().empty()) end_.start({});
  }
  void on_drained() override {
    if (state_ == State::peer_done) end_.start({});
  }
  void on_broken(std::string_view /*cause*/) override { end_.start({}); }

  metrics::Endpoint& endpoint_;
  protocol::Stream stream_;
  protocol::Timer end_;
  State state_ = State::reading;
  std::string head_;
};

Http::Http(const std::vector<config::Endpoint>& endpoints, metrics::Endpoint::Sources sources)
    : endpoint_(std::move(sources)),
      listener_(loop_, endpoints,
                [this](Descriptor socket, Listener::Supply) { adopt(std::move(socket)); }),
      thread_([this] { loop_.run(); }) {}

Http::~Http() {
  loop_.stop();
}

void Http::adopt(Descriptor socket) {
  // Dropping the oldest keeps silent connections from locking a health check out.
  if (connections_.size() == kMaxConnections) connections_.erase(connections_.begin());
  const uint64_t id = ++accepted_;
  connections_[id] = std::make_unique<Connection>(*this, std::move(socket),
                                                  [this, id] { connections_.erase(id); });
}

}  // namespace pgfan::server
