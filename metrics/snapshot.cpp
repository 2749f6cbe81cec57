#include "metrics/snapshot.h"

#include <algorithm>
#include <map>

namespace pgfan::metrics {

std::vector<Snapshot::Pool> Snapshot::pools(Time now) const {
  std::map<std::pair<std::string_view, std::string_view>, Pool> by_name;
  for (const Client& client : clients) {
    Pool& pool = by_name[{client.database, client.role}];
    ++(client.waiting_since ? pool.waiting_clients : pool.active_clients);
    if (client.pinned) ++pool.pinned_clients;
    pool.longest_wait = std::max(pool.longest_wait, now - client.waiting_since.value_or(now));
  }
  for (const Backend& backend : backends) {
    ++by_name[{backend.database, backend.role}].backends.at(static_cast<size_t>(backend.state));
  }

  std::vector<Pool> all;
  for (auto& [name, pool] : by_name) {
    pool.database = name.first;
    pool.role = name.second;
    all.push_back(std::move(pool));
  }
  return all;
}

}  // namespace pgfan::metrics
