#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace pgfan::sql {

// The session settings that decide how bytes are read as SQL.
struct Dialect {
  bool standard_strings = true;
  bool utf8 = true;
  bool operator==(const Dialect&) const = default;
};

// What a statement's first words make it.
enum class Lead : uint8_t {
  query,            // SELECT, WITH, VALUES, TABLE, "("
  modify,           // INSERT, UPDATE, DELETE, MERGE
  set,              // a SET that acts the same in a pipeline as in a multi-statement Query, and
                    // leaves the reading of later SQL text alone
  begin,            // BEGIN, START TRANSACTION
  transaction_end,  // COMMIT, END, ROLLBACK, ABORT, SAVEPOINT, RELEASE
  prepare,          // PREPARE name
  execute,          // EXECUTE name, also under EXPLAIN or CREATE TABLE AS
  deallocate,       // DEALLOCATE name (not ALL)
  copy,
  other,
};

// Facts about this very text, which its shape does not carry.
struct Marks {
  // $1 and the like.
  bool parameters : 1 = false;
  // A string constant that could be read as 'now', 'today', 'tomorrow' or 'yesterday'.
  bool clock_literal : 1 = false;
  // A string constant that could be read as a date, time or interval, and so may mean something
  // else under other settings. One like '7 days' cannot, and does not count.
  bool date_literal : 1 = false;
  // A multi-statement Query that holds it must not be taken apart: it names current_query or
  // statement_timestamp anywhere, or draws a notice from the server's lexer.
  bool needs_whole_query : 1 = false;
  // Names pg_prepared_statements.
  bool lists_prepared : 1 = false;
};

struct Scanned {
  // Within the text given, without the semicolon.
  std::string_view text;
  // The text without comments, with constants replaced wherever they cannot change the verdict and
  // lists of them cut to one. It is itself SQL, and all that an Analysis needs.
  std::string_view shape;
  Lead lead = Lead::other;
  Marks marks;
  // For prepare, execute and deallocate: the name as the server folds it.
  std::string prepared_name;
  // Custom settings (with a dot, lower case) that a SET, RESET or set_config in the text names.
  std::vector<std::string> settings_named;
};

// Splits and shapes SQL in one pass, without parsing. It runs on every statement that pgfan relays,
// so it reuses its memory. One for each thread.
class Scanner {
 public:
  Scanner();
  ~Scanner();
  Scanner(const Scanner&) = delete;
  Scanner& operator=(const Scanner&) = delete;

  // The statements, empty ones left out; valid until the next call. Null if it is not certain that
  // the server would read the text the same way, or if it is beyond the bounds below.
  const std::vector<Scanned>* scan(std::string_view text, Dialect dialect);

  static constexpr size_t kMaxText = size_t{16} << 20U;
  static constexpr size_t kMaxStatements = 200'000;
  static constexpr size_t kMaxNesting = 10'000;

 private:
  class Pass;
  struct Memory;
  std::unique_ptr<Memory> memory_;
};

// The shape with every constant hidden, at most 400 bytes of valid UTF-8: fit for a page or a log.
std::string display(std::string_view shape);

// Whether a text-format parameter value could be read as 'now' or one of its relatives.
bool names_clock(std::string_view value);

// Where the string and number constants are, in order, quotes and prefixes included.
std::vector<std::string_view> constants(std::string_view text, Dialect dialect);

// `text` with each call of now() and its relatives replaced by a constant of the same type and
// value for a transaction that began at `epoch_seconds` (decimal text). Column names and types stay
// the same and indexes stay usable. For statements whose verdict says ClockUse::in_text.
std::string with_clock(std::string_view text, Dialect dialect, std::string_view epoch_seconds);

}  // namespace pgfan::sql
