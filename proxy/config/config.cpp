#include "proxy/config/config.h"

#include "protocol/socket.h"

namespace pgfan::config {

std::string Endpoint::text() const {
  return port ? protocol::host_and_port(host, *port) : host;
}

const Fanout& Config::fanout_for(std::string_view user, std::string_view database,
                                 std::string_view application_name) const {
  const auto admits = [](const std::optional<std::string>& wanted, std::string_view value) {
    return !wanted || *wanted == value;
  };
  for (const Rule& rule : rules) {
    if (admits(rule.user, user) && admits(rule.database, database) &&
        admits(rule.application_name, application_name)) {
      return rule.fanout;
    }
  }
  return fanout;
}

}  // namespace pgfan::config
