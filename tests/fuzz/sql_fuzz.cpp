// Any bytes as a statement, as a function's body and as a stored expression.
#include <algorithm>
#include <cstdlib>
#include <future>

#include "proxy/sql/analysis.h"
#include "proxy/sql/parser_thread.h"
#include "proxy/sql/scan.h"
#include "proxy/sql/unread.h"
#include "proxy/sql/uses.h"

namespace pgfan::sql {
namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

// Against an empty catalog.
Verdict judge(std::string_view shape) {
  Analysis analysis({std::string(shape)}, {});
  while (analysis.step({})) {
  }
  return analysis.take_verdicts().at(0);
}

void check_statement(const Scanned& statement) {
  require(display(statement.shape).size() <= 400);
  const Verdict verdict = judge(statement.shape);
  require((verdict.kind == Kind::read) == verdict.explanation.empty());
  if (!parses_as(statement.text, 1) || verdict.kind != Kind::read) return;

  // What the shape leaves out must not be what makes a barrier.
  const Verdict of_text = judge(statement.text);
  require(of_text.kind == Kind::read && of_text.clock == verdict.clock);
  if (verdict.clock == ClockUse::in_text) {
    require(parses_as(with_clock(statement.text, {}, "1700000000.25"), 1));
  }
}

void check(std::string_view text) {
  Scanner scanner;
  scanner.scan(text, {.standard_strings = false, .utf8 = false});
  if (const std::vector<Scanned>* const statements = scanner.scan(text, {})) {
    std::ranges::for_each(*statements, check_statement);
  }
  display(text);
  names_clock(text);
  constants(text, {});
  with_clock(text, {}, text);
  Uses uses;
  read_sql_body(text, uses);
  read_plpgsql(text, uses);
  read_node_tree(text, uses);
  read_other_language(text, uses);
}

}  // namespace
}  // namespace pgfan::sql

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static pgfan::sql::ParserThread parser;
  const auto job = std::make_shared<std::packaged_task<void()>>(
      [=] { pgfan::sql::check({reinterpret_cast<const char*>(data), size}); });
  std::future<void> done = job->get_future();
  parser.submit([job] { (*job)(); });
  done.get();
  return 0;
}
