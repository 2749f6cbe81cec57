#include "proxy/relay/footprint.h"

#include <algorithm>

namespace pgfan::relay {

void Footprint::add(const Statement& statement) {
  const bool first = !std::exchange(any_, true);
  if (statement.controls_transaction()) return;
  const Shapes& shapes = context_.database.shapes;
  const Shape* shape = statement.misread ? nullptr : statement.shape.get();
  const Nature nature = shape != nullptr ? shapes.nature(*shape) : Nature::unknown;
  const bool fresh = nature != Nature::unknown && shapes.fresh(*shape, context_.host.now());
  if (fresh && context_.pools_transactions() && Shapes::runs_user_code(*shape)) {
    add_unsure(statement.shape);
  }
  if (fresh && nature == Nature::read) return;

  const bool needs_verdict = nature == Nature::other || context_.logs_writes;
  const VerdictPtr verdict = fresh && needs_verdict ? shapes.verdict(*shape) : nullptr;
  const bool is_read = nature == Nature::read && shapes.undisturbed(*shape);
  if (context_.logs_writes && !is_read && statement.lead != sql::Lead::set) {
    if (!written_) written_ = std::make_unique<WriteSet>();
    written_->add(verdict.get());
  }
  unlogged_ = unlogged_ || (!context_.logs_writes && !is_read);
  if (fresh && nature == Nature::plain_write) {
    marks_.wrote = true;
    return;
  }
  if (!is_read) state_.disturb();
  if (verdict || shape == nullptr) {
    add_effects(verdict.get());
    marks_.began_with_sequence_read |= first && verdict && verdict->effects.reads_sequence_state;
    may_be_ddl_ = may_be_ddl_ || !verdict || verdict->effects.ddl;
    return;
  }
  may_be_ddl_ = may_be_ddl_ || statement.lead == sql::Lead::other;
  if (first) first_unsure_ = statement.shape;
  add_unsure(statement.shape);
}

void Footprint::add_unsure(const ShapePtr& shape) {
  // Only transaction pooling and the write log depend on the verdicts of what is merely relayed.
  if (!context_.pools_transactions() && !context_.logs_writes) return;
  if (std::ranges::find(unsure_, shape) != unsure_.end()) return;
  if (unsure_.size() == kMostUnsure) return add_effects(nullptr);
  unsure_.push_back(shape);
}

void Footprint::add_effects(const sql::Verdict* verdict) {
  sql::Effects& all = marks_.effects;
  if (verdict == nullptr) {
    all.opaque = marks_.wrote = true;
    return;
  }
  all |= verdict->effects;
  marks_.wrote |= verdict->kind != sql::Kind::read;
  for (const std::string& name : verdict->settings_written) state_.note_written(name);
}

void Footprint::publish() {
  if (unlogged_ && context_.logs_writes) context_.database.publish(nullptr, context_.host.now());
  if (written_) context_.database.writes.publish(*written_);
  if (may_be_ddl_) context_.database.shapes.note_ddl(context_.host.now());
}

void Footprint::on_idle() {
  written_.reset();
  may_be_ddl_ = unlogged_ = false;
}

Footprint::Marks Footprint::take_marks() {
  for (const ShapePtr& shape : std::exchange(unsure_, {})) {
    const VerdictPtr verdict = context_.database.shapes.verdict(*shape);
    add_effects(verdict.get());
    if (!verdict) continue;
    if (context_.database.shapes.nature(*shape) == Nature::other) state_.disturb();
    marks_.began_with_sequence_read |=
        shape == first_unsure_ && verdict->effects.reads_sequence_state;
  }
  first_unsure_.reset();
  any_ = false;
  return std::exchange(marks_, {});
}

}  // namespace pgfan::relay
