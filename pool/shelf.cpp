#include "pool/shelf.h"

#include <algorithm>
#include <ranges>

#include "pool/connection.h"

namespace pgfan::pool {

void Shelf::remove(Connection& connection) {
  idle_.erase(std::prev(std::find(idle_.rbegin(), idle_.rend(), &connection).base()));
}

// Prefers the same thread, then the same name, then the same client.
Connection* Shelf::pick(const Want& want, bool exact_name, const Depot* depot) const {
  constexpr size_t kSearchDepth = 32;
  constexpr int kPerfect = 7;
  Connection* best = nullptr;
  int best_score = -1;
  for (Connection* idle : idle_ | std::views::reverse | std::views::take(kSearchDepth)) {
    if (exact_name && idle->backend.login_name != want.application_name) continue;
    const int score = (idle->depot == depot ? 4 : 0) +
                      (idle->backend.application_name == want.application_name ? 2 : 0) +
                      (idle->backend.residue.last_client == want.client ? 1 : 0);
    if (score == kPerfect) return idle;
    if (score <= best_score) continue;
    best = idle;
    best_score = score;
  }
  return best;
}

}  // namespace pgfan::pool
