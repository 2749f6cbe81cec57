#include "proxy/fanout/research.h"

#include <algorithm>

#include "proxy/sql/analysis.h"

namespace pgfan::fanout {

using Grammar = relay::Script::Grammar;

void Wanted::add(const relay::ShapePtr& shape) {
  if (shapes.size() < relay::Inquiry::kMostShapes && std::ranges::count(shapes, shape) == 0) {
    shapes.push_back(shape);
  }
}

void Research::advance() {
  if (!inquiry_ || !inquiry_->advance()) return;
  inquiry_.reset();
  ++news_;
}

void Research::inquire(const std::vector<relay::ShapePtr>& shapes) {
  if (inquiry_ || shapes.empty()) return;
  inquiry_ = std::make_unique<relay::Inquiry>(context_, shapes, nullptr);
  advance();
}

void Research::check_grammar(const relay::Request& query) {
  const relay::ScriptPtr& script = query.script;
  if (script->grammar != Grammar::unchecked) return;
  const std::string_view text = protocol::Reader(inbox_.at(query.begin.offset)->body()).cstring();
  const size_t count = script->pieces.size();
  if (text.size() <= sql::kShortText) {
    script->grammar = sql::parses_as(text, count) ? Grammar::sound : Grammar::doubtful;
    return;
  }
  script->grammar = Grammar::checking;
  auto sound = std::make_shared<bool>(false);
  context_.host.in_background(
      [sound, count, copy = std::string(text)] { *sound = sql::parses_as(copy, count); },
      [this, sound, script] {
        script->grammar = *sound ? Grammar::sound : Grammar::doubtful;
        ++news_;
      });
}

bool Research::await(const Wanted& wanted, relay::Position place) {
  const Time now = context_.host.now();
  if (std::exchange(place_, place) != place) {
    waiting_since_ = now;
    inquired_for_place_ = false;
  }
  if (!inquiry_ && !wanted.shapes.empty() && !std::exchange(inquired_for_place_, true)) {
    inquire(wanted.shapes);
  }
  bool waiting = inquiry_ && !wanted.shapes.empty();
  for (const relay::Request& query : wanted.queries) {
    check_grammar(query);
    waiting = waiting || query.script->grammar == Grammar::checking;
  }
  if (!waiting || now >= waiting_since_ + kPatience) return false;
  context_.host.wake_at(waiting_since_ + kPatience);
  return true;
}

}  // namespace pgfan::fanout
