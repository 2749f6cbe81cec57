#pragma once

#include "pool/backend.h"
#include "proxy/relay/shape.h"

// Keeps what earlier loans have left on a backend from its next borrower.
namespace pgfan::relay {

// Takes an earlier client's settings off a backend. If that fails, the backend is lost.
void wipe_settings(pool::Backend& backend, const Shapes& shapes);
// Whether a backend may have settings that its residue does not show, left by anyone but `client`.
bool is_stained(const pool::Backend& backend, const Shapes& shapes, uint64_t client = 0);
// Plans cached inside functions keep the constants that they folded under other settings.
void discard_foreign_plans(pool::Backend& backend, const std::string& fingerprint);

// currval and lastval must give no value but one from this loan. Zero is none.
void discard_foreign_sequences(pool::Backend& backend, uint64_t loan);

}  // namespace pgfan::relay
