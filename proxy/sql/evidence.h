#pragma once

#include <optional>
#include <span>
#include <string>

#include "proxy/sql/catalog.h"

namespace pgfan::sql {

// The rows behind one verdict. What is looked up here goes into its stamp, also a key that has no
// row, since DDL may give it one. The catalog must outlive it, and load nothing meanwhile.
class Evidence {
 public:
  explicit Evidence(Catalog& catalog) : catalog_(catalog) {}

  // Nothing until they have been fetched.
  std::optional<std::span<const Entry>> named(Source source, const std::string& name);
  // Nothing until it has been fetched; then null if it is gone or temporary.
  std::optional<const Entry*> find(Source source, Oid oid);
  // The same but left out of the stamp, for facts that never change.
  std::optional<const Entry*> peek(Source source, Oid oid);
  // Empty until they have been fetched.
  std::span<const Entry> owned(Source source, Oid owner);
  // All that users have made.
  std::span<const Entry> casts() { return owned(Source::casts, kAllCasts); }

  // False if a look-up came too early. The catalog has then noted it for its next query.
  [[nodiscard]] bool is_complete() const { return complete_; }
  [[nodiscard]] Stamp stamp() const;

 private:
  Catalog& catalog_;
  Keys stamped_;
  uint64_t digest_ = 0;
  bool complete_ = true;
};

}  // namespace pgfan::sql
