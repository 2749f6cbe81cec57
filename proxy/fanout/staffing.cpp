#include "proxy/fanout/staffing.h"

#include <absl/strings/numbers.h>

#include <algorithm>

#include "proxy/relay/residue.h"

namespace pgfan::fanout {

int client_cap(const relay::Context& context, const relay::Reading& home) {
  const int most = context.fanout->max_per_client;
  int wanted = most;
  // Whatever was meant by a value that is no number, it was not more fan-out.
  if (!home.max_fanout.empty() && !absl::SimpleAtoi(home.max_fanout, &wanted)) return 1;
  return std::clamp(wanted, 1, most);
}

relay::Settings enlist(pool::Backend& backend, const relay::Context& context,
                       const relay::Reading& home) {
  relay::wipe_settings(backend, context.database.shapes);
  relay::discard_foreign_plans(backend, home.changed.fingerprint());
  relay::Settings settings = home.mirrored;
  // For pg_stat_activity, unless a statement may read the name.
  if (!settings.has("application_name")) settings.set("application_name", "pgfan helper");
  return settings;
}

}  // namespace pgfan::fanout
