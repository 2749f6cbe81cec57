#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "protocol/loop.h"
#include "proxy/admin/client.h"
#include "proxy/config/config.h"
#include "proxy/service.h"

namespace pgfan::admin {

// How a reload went.
struct Reload {
  // Empty on success.
  std::string failure = {};
  std::vector<std::string> warnings = {};
};

// The commands of the admin database, for at most 64 clients. It lives on the main loop.
class Console {
 public:
  // `config` is the variable that a reload assigns.
  Console(protocol::Loop& loop, Service& service,
          const std::shared_ptr<const config::Config>& config, std::function<Reload()> reload);
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console();

  // On the thread whose loop holds the admission's stream.
  void adopt(login::Admission admission);

 private:
  using Id = uint64_t;
  enum class State : uint8_t { running, pausing, paused };

  void admit(login::Admission admission);
  // Closes the client of any other role.
  bool require_admin(Client& client);
  void execute(Id id, Client& client, std::string_view query);
  void reload(Client& client);
  void pause(Id id, Client& client);
  void resume(Client& client);
  void finish_pause(State outcome);

  protocol::Loop& loop_;
  Service& service_;
  const std::shared_ptr<const config::Config>& config_;
  std::function<Reload()> reload_;
  Id last_id_ = 0;
  std::map<Id, std::unique_ptr<Client>> clients_;
  State state_ = State::running;
  // Tells the end of this pause from the late end of one that was resumed.
  uint64_t pauses_ = 0;
  std::vector<Id> awaiting_pause_;
};

}  // namespace pgfan::admin
