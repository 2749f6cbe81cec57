#include "proxy/explain/explain.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <ostream>
#include <span>
#include <stdexcept>

#include "pool/upstream.h"
#include "proxy/explain/verdicts.h"
#include "proxy/fanout/rules.h"
#include "proxy/sql/lexer.h"
#include "proxy/sql/scan.h"

namespace pgfan::explain {
namespace {

struct Statement {
  const sql::Scanned* scanned;
  const sql::Verdict* verdict;
  size_t line;
};

// A run of statements that execute side by side, or one that stays on home.
struct Step {
  std::span<const Statement> statements;
  // Empty for reads.
  std::string why_home;
};

// What home would tell the planner of its transaction, foreseen from the text.
enum class Transaction : uint8_t { none, reading, wrote, serializable };

bool has_word(const Statement& statement, std::initializer_list<std::string_view> words) {
  sql::Lexer lexer(statement.scanned->shape);
  sql::Token token = lexer.next();
  while (!token.is_last() && !token.is_any(words)) token = lexer.next();
  return !token.is_last();
}

Transaction after(const Statement& statement, Transaction before) {
  const sql::Lead lead = statement.scanned->lead;
  if (lead == sql::Lead::transaction_end) {
    if (has_word(statement, {"savepoint", "release", "to"})) return before;
    if (!has_word(statement, {"chain"}) || has_word(statement, {"no"})) return Transaction::none;
    return before == Transaction::wrote ? Transaction::reading : before;
  }
  if (lead == sql::Lead::begin) before = std::max(before, Transaction::reading);
  if (before != Transaction::reading) return before;
  const sql::Verdict& verdict = *statement.verdict;
  if (verdict.kind == sql::Kind::other && has_word(statement, {"serializable"})) {
    return Transaction::serializable;
  }
  const bool writes = verdict.reason == metrics::HomeReason::write || verdict.effects.ddl ||
                      !verdict.tables_written.empty();
  return writes ? Transaction::wrote : before;
}

// Empty if it may join a wave.
std::string why_on_home(const Statement& statement, Transaction transaction) {
  relay::Statement relayed;
  relayed.shape = std::make_shared<relay::Shape>(statement.scanned->shape);
  relayed.lead = statement.scanned->lead;
  relayed.marks = statement.scanned->marks;
  if (fanout::barrier(relayed, statement.verdict)) return statement.verdict->explanation;

  if (transaction == Transaction::wrote) {
    return "its transaction has written, which only home can see; read first, or commit";
  }
  if (transaction == Transaction::serializable) {
    return "its transaction is SERIALIZABLE; REPEATABLE READ can fan out";
  }
  if (transaction == Transaction::reading &&
      (statement.verdict->clock == sql::ClockUse::hidden || relayed.marks.clock_literal)) {
    return "it reads the transaction's clock through a view, a function or a literal; call now() in"
           " the statement itself";
  }
  return "";
}

// For a pipeline in which each statement outside BEGIN and COMMIT is a transaction of its own.
std::vector<Step> outline(std::span<const Statement> statements) {
  Transaction transaction = Transaction::none;
  std::vector<Step> steps;
  for (const Statement& statement : statements) {
    std::string why_home = why_on_home(statement, transaction);
    transaction = after(statement, transaction);
    if (why_home.empty() && !steps.empty() && steps.back().why_home.empty()) {
      steps.back().statements = {steps.back().statements.data(), &statement + 1};
    } else {
      steps.push_back({{&statement, 1}, std::move(why_home)});
    }
  }
  return steps;
}

void print(std::span<const Step> steps, int cap, std::ostream& out) {
  size_t waves = 0;
  size_t in_waves = 0;
  size_t total = 0;
  for (const Step& step : steps) {
    const size_t count = step.statements.size();
    total += count;
    if (!step.why_home.empty()) {
      out << "barrier: " << step.why_home << '\n';
    } else if (cap == 1) {
      out << "on home: fanout.max_per_client is 1\n";
    } else if (count == 1) {
      out << "on home: a read with no other beside it\n";
    } else {
      in_waves += count;
      out << fmt::format("wave {}: {} reads, {} at a time\n", ++waves, count,
                         std::min(count, static_cast<size_t>(cap)));
    }
    for (const Statement& statement : step.statements) {
      out << fmt::format("  line {}: {}\n", statement.line, sql::display(statement.scanned->shape));
    }
  }
  out << fmt::format("\n{} of {} can run side by side.\n", in_waves,
                     total == 1 ? "1 statement" : fmt::format("{} statements", total));
}

}  // namespace

int run(const config::Config& config, std::string_view sql, std::ostream& out) {
  sql::Scanner scanner;
  const std::vector<sql::Scanned>* const scanned = scanner.scan(sql, {});
  if (scanned == nullptr) {
    throw std::runtime_error(
        "cannot split the SQL into statements, so all of it would run on home; look for an open"
        " quote, comment or bracket, bytes that are not UTF-8, a number such as 0x1F or 1_000, a U&"
        " name, or BEGIN ATOMIC");
  }
  if (scanned->empty()) throw std::runtime_error("the input has no SQL statement");

  std::map<std::string_view, size_t> places;
  std::vector<std::string> shapes;
  for (const sql::Scanned& statement : *scanned) {
    if (places.emplace(statement.shape, shapes.size()).second) shapes.emplace_back(statement.shape);
  }
  const std::vector<sql::Verdict> verdicts = fetch_verdicts(config, std::move(shapes));

  std::vector<Statement> statements;
  size_t line = 1;
  const char* counted = sql.data();
  for (const sql::Scanned& statement : *scanned) {
    line += static_cast<size_t>(std::count(counted, statement.text.begin(), '\n'));
    counted = statement.text.data();
    statements.push_back({&statement, &verdicts[places[statement.shape]], line});
  }
  const pool::Upstream& upstream = *config.upstream;
  print(outline(statements),
        config.fanout_for(upstream.user(), upstream.database(), "").max_per_client, out);
  return EXIT_SUCCESS;
}

}  // namespace pgfan::explain
