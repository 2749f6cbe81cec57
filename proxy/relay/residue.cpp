#include "proxy/relay/residue.h"

namespace pgfan::relay {

bool is_stained(const pool::Backend& backend, const Shapes& shapes, uint64_t client) {
  const pool::Residue& residue = backend.residue;
  const bool surprised = residue.last_client != 0 && residue.surprises != shapes.surprises();
  return surprised || (residue.stained && residue.last_client != client);
}

void wipe_settings(pool::Backend& backend, const Shapes& shapes) {
  pool::Residue& residue = backend.residue;
  residue.stained = is_stained(backend, shapes);
  if (residue.settings.empty() && !residue.stained) return;
  backend.conversation.query_or_lose(
      "reset statement_timeout; reset session authorization; reset role; reset all");
  if (residue.stained) residue.planned_under = "?";
  residue.settings.clear();
  residue.stained = false;
  residue.last_client = 0;
  backend.application_name = backend.login_name;
}

void discard_foreign_plans(pool::Backend& backend, const std::string& fingerprint) {
  if (std::exchange(backend.residue.planned_under, fingerprint) == fingerprint) return;
  backend.conversation.query_or_lose("discard plans");
}

void discard_foreign_sequences(pool::Backend& backend, uint64_t loan) {
  uint64_t& left_by = backend.residue.sequence_loan;
  if (left_by == 0 || left_by == loan) return;
  left_by = 0;
  backend.conversation.query_or_lose("discard sequences");
}

}  // namespace pgfan::relay
