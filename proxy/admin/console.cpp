#include "proxy/admin/console.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <spdlog/spdlog.h>

#include <optional>
#include <utility>

#include "proxy/admin/reports.h"
#include "proxy/login/policy.h"

namespace pgfan::admin {
namespace {

using protocol::Error;

constexpr size_t kMaxClients = 64;
constexpr std::string_view kCommands =
    "The commands, one to a query, are SHOW POOLS, SHOW CLIENTS, SHOW SERVERS, SHOW STATS, "
    "SHOW CONFIG, SHOW VERSION, RELOAD, PAUSE and RESUME.";

// Upper case, single spaces and no final semicolon.
std::string command_in(std::string_view query) {
  const std::string text(query.substr(0, query.find_last_not_of("; \t\r\n") + 1));
  return absl::AsciiStrToUpper(
      absl::StrJoin(absl::StrSplit(text, absl::ByAnyChar(" \t\r\n"), absl::SkipEmpty()), " "));
}

std::optional<Report> report_for(std::string_view command, Service& service,
                                 const config::Config& config) {
  if (command == "SHOW POOLS") return pools(service.snapshot());
  if (command == "SHOW CLIENTS") return clients(service.snapshot());
  if (command == "SHOW SERVERS") return servers(service.snapshot());
  if (command == "SHOW STATS") return stats(service.snapshot());
  if (command == "SHOW CONFIG") return settings(config);
  if (command == "SHOW VERSION") return Report{{{"version"}}, {{"pgfan " PGFAN_VERSION}}};
  return {};
}

}  // namespace

Console::Console(protocol::Loop& loop, Service& service,
                 const std::shared_ptr<const config::Config>& config,
                 std::function<Reload()> reload)
    : loop_(loop), service_(service), config_(config), reload_(std::move(reload)) {}

Console::~Console() {
  for (const auto& [id, client] : clients_) {
    client->close(Error::fatal("57P01", "pgfan is shutting down"));
  }
}

void Console::adopt(login::Admission admission) {
  admission.stream->leave_loop();
  // Shared only because a std::function must be copyable.
  loop_.post([this, moving = std::make_shared<login::Admission>(std::move(admission))] {
    admit(std::move(*moving));
  });
}

void Console::admit(login::Admission admission) {
  // If a reload has just given the upstream a password, the server may have vouched for that.
  const bool unproved = admission.credentials->is_passwordless() &&
                        !config_->upstream->credentials()->is_passwordless();
  const Id id = ++last_id_;
  Client::Handlers handlers{
      [this, id](Client& client, std::string_view query) { execute(id, client, query); },
      [this, id] { clients_.erase(id); }};
  Client& client =
      *(clients_[id] = std::make_unique<Client>(loop_, std::move(admission), std::move(handlers)));
  if (unproved) return client.close(Error::fatal("28000", "the role now needs its password"));
  if (!require_admin(client)) return;
  if (clients_.size() > kMaxClients) {
    return client.close(Error::fatal("53300", "too many clients of the admin console"));
  }
  client.welcome();
}

bool Console::require_admin(Client& client) {
  if (config_->login->is_admin(client.role())) return true;
  const std::string cause = fmt::format("role \"{}\" may not use the admin console", client.role());
  spdlog::warn("{}", cause);
  client.close(Error::fatal("42501", cause).with_hint("List it in auth.admins."));
  return false;
}

void Console::execute(Id id, Client& client, std::string_view query) {
  // A reload may have taken the right away.
  if (!require_admin(client)) return;
  const std::string command = command_in(query);
  if (command.empty()) return client.answer("");
  if (command == "RELOAD") return reload(client);
  if (command == "PAUSE") return pause(id, client);
  if (command == "RESUME") return resume(client);
  if (const std::optional<Report> report = report_for(command, service_, *config_)) {
    report->encode(client.output());
    return client.answer("SHOW");
  }
  client.answer(Error::statement("42601", "unknown admin command").with_hint(kCommands));
}

void Console::reload(Client& client) {
  const Reload result = reload_();
  if (!result.failure.empty()) {
    return client.answer(Error::statement("F0000", result.failure).with_detail("Nothing changed."));
  }
  for (const std::string& warning : result.warnings) {
    Error::statement("55P02", warning)
        .set('S', "WARNING")
        .set('V', "WARNING")
        .encode(client.output(), 'N');
  }
  client.answer("RELOAD");
}

void Console::pause(Id id, Client& client) {
  // Any other role's login needs a backend, and a paused pool lends none.
  if (!config_->login->find(client.role())) {
    return client.answer(Error::statement("55000", "this role could not log in again to RESUME")
                             .with_hint("Give it a password in auth.file or in upstream."));
  }
  if (state_ == State::paused) return client.answer("PAUSE");
  awaiting_pause_.push_back(id);
  if (state_ == State::pausing) return;

  spdlog::info("pausing, as role \"{}\" asked", client.role());
  state_ = State::pausing;
  service_.pause([this, number = ++pauses_] {
    loop_.post([this, number] {
      if (state_ == State::pausing && number == pauses_) finish_pause(State::paused);
    });
  });
}

void Console::resume(Client& client) {
  if (state_ != State::running) {
    spdlog::info("resuming, as role \"{}\" asked", client.role());
    service_.resume();
    finish_pause(State::running);
  }
  client.answer("RESUME");
}

void Console::finish_pause(State outcome) {
  state_ = outcome;
  for (const Id id : std::exchange(awaiting_pause_, {})) {
    const auto found = clients_.find(id);
    if (found == clients_.end()) continue;
    if (outcome == State::paused) {
      found->second->answer("PAUSE");
    } else {
      found->second->answer(Error::statement("57014", "RESUME came before the pause was complete"));
    }
  }
}

}  // namespace pgfan::admin
