#include "proxy/sql/analysis.h"

#include "proxy/sql/closure.h"

namespace pgfan::sql {
namespace {

// Each level of views or calls takes one or two.
constexpr int kMaxQueries = 100;

Verdict unfinished(const Uses& statement) {
  Findings findings(statement.kind);
  findings.add_code(statement, {});
  return std::move(findings).abandon();
}

}  // namespace

struct Analysis::State {
  std::vector<std::string> shapes;
  std::vector<std::string> safe_functions;
  std::vector<std::optional<Verdict>> verdicts;
  Catalog catalog = {};
  int queries = 0;
};

Analysis::Analysis(std::vector<std::string> shapes, std::vector<std::string> safe_functions) {
  const size_t count = shapes.size();
  state_ = std::make_unique<State>(State{std::move(shapes), std::move(safe_functions),
                                         std::vector<std::optional<Verdict>>(count)});
}

Analysis::~Analysis() = default;

std::optional<protocol::Command> Analysis::step(const protocol::Rows& rows) {
  State& state = *state_;
  const bool can_go_on = state.catalog.load(rows) && state.queries < kMaxQueries;
  bool finished = true;
  for (size_t i = 0; i < state.shapes.size(); ++i) {
    std::optional<Verdict>& verdict = state.verdicts[i];
    if (verdict) continue;
    const Uses& statement = state.catalog.read(state.shapes[i], read_sql);
    verdict = can_go_on ? Closure(statement, state.catalog, state.safe_functions).judge()
                        : unfinished(statement);
    finished = finished && verdict.has_value();
  }
  if (finished) return std::nullopt;
  ++state.queries;
  return state.catalog.next_query();
}

std::vector<Verdict> Analysis::take_verdicts() {
  std::vector<Verdict> verdicts;
  for (std::optional<Verdict>& verdict : state_->verdicts) {
    verdicts.push_back(verdict ? std::move(*verdict) : unfinished({}));
  }
  return verdicts;
}

}  // namespace pgfan::sql
