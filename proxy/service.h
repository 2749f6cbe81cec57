#pragma once

#include <functional>
#include <memory>

#include "metrics/history.h"
#include "metrics/metrics.h"
#include "metrics/snapshot.h"
#include "protocol/messages.h"
#include "proxy/config/config.h"
#include "proxy/login/admission.h"

namespace pgfan {

// The worker threads, their clients and the pool that they share. Any thread may call it.
class Service {
 public:
  // Takes over an admitted client of the admin database, on the worker's thread. Its stream is
  // still on the worker's loop.
  using AdminHandler = std::function<void(login::Admission)>;

  Service(std::shared_ptr<const config::Config> config, metrics::Metrics& metrics,
          metrics::History& history, AdminHandler admin);
  // Closes whatever is still open and joins the workers.
  ~Service();
  Service(const Service&) = delete;
  Service& operator=(const Service&) = delete;

  // Runs `task` on the first worker's loop, and waits for it. That is the place to accept
  // connections: with one worker, a login then wakes no second thread.
  void on_first_worker(const std::function<void(protocol::Loop&)>& task);
  // Takes a freshly accepted, non-blocking socket. On the first worker's thread only.
  void adopt(int socket);
  // `done` runs on any thread.
  void cancel(const protocol::CancelKey& key, std::function<void()> done);
  void reload(std::shared_ptr<const config::Config> config);
  // Closes each client once it is between transactions. `done` runs when none is left.
  void drain(std::function<void()> done);
  // Lends no more backends and closes the idle ones. `done` runs when none is open.
  void pause(std::function<void()> done);
  void resume();
  // Waits for the workers, so not from a worker's thread.
  metrics::Snapshot snapshot();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace pgfan
