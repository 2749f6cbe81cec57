#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "protocol/values.h"
#include "proxy/sql/verdict.h"

namespace pgfan::sql {

// Parsing recurses, so it runs only on a thread with this much stack. Input is bounded to fit.
inline constexpr size_t kParserStackSize = size_t{512} << 20U;

// Turns shapes into verdicts. It touches no socket: the caller runs the catalog queries it asks
// for, each in a read-only transaction after kCatalogPreamble. Used by one thread at a time.
class Analysis {
 public:
  Analysis(std::vector<std::string> shapes, std::vector<std::string> safe_functions);
  ~Analysis();
  Analysis(const Analysis&) = delete;
  Analysis& operator=(const Analysis&) = delete;

  // Takes the rows of the last query (none at first). Returns the next, or nothing when finished.
  std::optional<protocol::Command> step(const protocol::Rows& rows);
  // When finished: one for each shape.
  std::vector<Verdict> take_verdicts();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// One statement that makes the current transaction fit for catalog queries, whatever the session's
// settings: search path, encoding, short timeouts.
extern const std::string_view kCatalogPreamble;

// Whether the text is sure to pass the server's grammar as exactly this many statements. A Query
// with a syntax error anywhere runs nothing, so it must not be taken apart.
bool parses_as(std::string_view text, size_t statements);
// Text this short is safe and quick to give to parses_as() on an ordinary 8 MiB stack.
inline constexpr size_t kShortText = 2048;

}  // namespace pgfan::sql
