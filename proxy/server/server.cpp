#include "proxy/server/server.h"

#include <spdlog/spdlog.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#include <atomic>
#include <csignal>

#include "proxy/admin/console.h"
#include "proxy/config/units.h"
#include "proxy/server/http.h"
#include "proxy/server/listener.h"
#include "proxy/server/log.h"
#include "proxy/server/overflow.h"
#include "proxy/server/watch.h"
#include "proxy/service.h"

namespace pgfan::server {
namespace {

// Threads inherit the mask, so that these signals arrive only through the descriptor.
Descriptor catch_signals() {
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGHUP, SIGINT, SIGTERM}) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return Descriptor(signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC));
}

void raise_descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

// The main thread takes signals and runs the admin console. The first worker accepts.
class Server {
 public:
  Server(const config::Sources& sources, std::shared_ptr<const config::Config> config,
         Descriptor signals)
      : sources_(sources),
        config_(std::move(config)),
        signals_(loop_, std::move(signals), [this] { on_signal(); }),
        deadline_(loop_, [this] { give_up("shutdown_timeout passed"); }),
        overflow_(loop_, service_),
        console_(loop_, service_, config_, [this] { return reload(); }),
        service_(config_, metrics_, history_,
                 [this](login::Admission admission) { console_.adopt(std::move(admission)); }) {
    // Clients first, so that /readyz never answers before they can connect.
    service_.on_first_worker([this](protocol::Loop& loop) {
      listener_.emplace(loop, config_->listen, std::bind_front(&Server::on_client, this));
    });
    try {
      serve_metrics();
    } catch (...) {
      stop_listening();
      throw;
    }
    spdlog::info("pgfan {} listening on {} for {}{}", PGFAN_VERSION, listener_->addresses(),
                 config_->upstream->description(),
                 http_ ? "; metrics on " + http_->addresses() : "");
  }

  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server() { stop_listening(); }

  void run() { loop_.run(); }

 private:
  enum class State : uint8_t { serving, draining };

  void serve_metrics() {
    if (config_->metrics_listen.empty()) return;
    http_.emplace(
        config_->metrics_listen,
        metrics::Endpoint::Sources{metrics_, history_, [this] { return service_.snapshot(); },
                                   [this] { return obstacle(); }});
  }

  void stop_listening() {
    service_.on_first_worker([this](protocol::Loop&) { listener_.reset(); });
  }

  // On the first worker's thread.
  void on_client(Descriptor socket, Listener::Supply supply) {
    if (supply == Listener::Supply::ample) return service_.adopt(socket.release());
    metrics_.login_failures.Increment();
    loop_.post([this, refused = std::make_shared<Descriptor>(std::move(socket))] {
      overflow_.refuse(std::move(*refused), config_->login);
    });
  }

  void on_signal() {
    signalfd_siginfo signal{};
    while (read(signals_.descriptor(), &signal, sizeof signal) > 0) {
      if (signal.ssi_signo == SIGHUP) {
        reload();
      } else if (state_ == State::serving) {
        drain();
      } else {
        give_up("told again to stop");
      }
    }
  }

  admin::Reload reload() {
    config::Loaded loaded;
    try {
      loaded = config::load(sources_, config_.get());
    } catch (const std::runtime_error& error) {
      spdlog::error("reload failed, so nothing changed: {}", error.what());
      metrics_.reload_failures.Increment();
      return {.failure = error.what()};
    }
    config_ = std::move(loaded.config);
    configure_log(config_->log);
    service_.reload(config_);
    // A snapshot waits for every worker, so the new config is in force once the reload is reported.
    service_.snapshot();

    admin::Reload result;
    for (const std::string& key : loaded.held_back) {
      result.warnings.push_back(key + " keeps its old value until pgfan is restarted");
      spdlog::warn("{}", result.warnings.back());
    }
    spdlog::info("config reloaded");
    metrics_.reloads.Increment();
    return result;
  }

  void drain() {
    state_ = State::draining;
    stop_listening();
    spdlog::info("stopping; open transactions have {} to finish",
                 config::format_duration(config_->shutdown_timeout));
    deadline_.start(config_->shutdown_timeout);
    service_.drain([this] { loop_.stop(); });
  }

  void give_up(std::string_view cause) {
    spdlog::warn("{}; closing the clients that remain", cause);
    loop_.stop();
  }

  // On the HTTP thread. Taking a snapshot also shows that every worker answers.
  std::string_view obstacle() {
    if (state_ == State::draining) return "draining";
    return service_.snapshot().paused ? "paused" : "";
  }

  const config::Sources& sources_;
  std::shared_ptr<const config::Config> config_;
  std::atomic<State> state_ = State::serving;
  metrics::Metrics metrics_;
  metrics::History history_;
  protocol::Loop loop_;
  Watch signals_;
  protocol::Timer deadline_;
  Overflow overflow_;
  std::optional<Listener> listener_;
  // The workers call the console, and the HTTP thread calls the workers, so they end in that order
  // reversed.
  admin::Console console_;
  Service service_;
  std::optional<Http> http_;
};

}  // namespace

int run(const config::Sources& sources) {
  std::shared_ptr<const config::Config> config = config::load(sources).config;
  Descriptor signals = catch_signals();
  raise_descriptor_limit();
  open_log();
  configure_log(config->log);

  std::optional<Server> server;
  try {
    server.emplace(sources, std::move(config), std::move(signals));
  } catch (const std::runtime_error& error) {
    spdlog::error("{}", error.what());
    return EXIT_FAILURE;
  }
  server->run();
  return EXIT_SUCCESS;
}

}  // namespace pgfan::server
