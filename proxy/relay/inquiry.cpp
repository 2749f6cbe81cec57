#include "proxy/relay/inquiry.h"

#include <spdlog/spdlog.h>

#include "proxy/relay/residue.h"
#include "proxy/sql/analysis.h"

namespace pgfan::relay {

using pool::Answer;
using pool::Route;

struct Inquiry::Work {
  Work(Shapes& known, Time now) : shapes(known), began(now) {}

  Shapes& shapes;
  const Time began;
  const uint32_t edition = shapes.edition();
  Step step = Step::analyse;
  std::vector<std::pair<ShapePtr, VerdictPtr>> stamped;
  std::vector<ShapePtr> unknown;
  std::unique_ptr<sql::Analysis> analysis;
  std::optional<protocol::Command> command;
  protocol::Rows rows;
  std::vector<sql::Verdict> verdicts;

  void record() {
    for (size_t index = 0; index < verdicts.size(); ++index) {
      shapes.note_setting_names(verdicts[index]);
      const Time at = verdicts[index].stamp.empty() ? Time::max() : began;
      Shapes::record(*unknown[index],
                     std::make_shared<const sql::Verdict>(std::move(verdicts[index])), at, edition);
    }
  }

  // Stands until the next check, so that a catalog which cannot be read is not asked every time.
  void record_failure(const protocol::Error& error) {
    spdlog::warn("cannot read the catalog: SQLSTATE {}", error.sqlstate());
    auto verdict = std::make_shared<sql::Verdict>();
    verdict->reason = metrics::HomeReason::unplanned;
    verdict->explanation = "the catalog could not be read";
    verdict->effects.opaque = true;
    for (const ShapePtr& shape : unknown) Shapes::record(*shape, verdict, began, edition);
  }
};

Inquiry::Inquiry(Context& context, const std::vector<ShapePtr>& shapes, pool::Backend* home)
    : context_(context),
      work_(std::make_shared<Work>(context.database.shapes, context.host.now())),
      backend_(home),
      on_helper_(home == nullptr) {
  for (const ShapePtr& shape : shapes) {
    VerdictPtr verdict = work_->shapes.verdict(*shape);
    // Another client may have asked in the meantime.
    if (verdict && work_->shapes.fresh(*shape, work_->began) && !verdict->runs_user_code) continue;
    if (verdict && !verdict->stamp.empty()) {
      work_->stamped.emplace_back(shape, std::move(verdict));
      work_->step = Step::check;
    } else {
      work_->unknown.push_back(shape);
    }
  }
}

Inquiry::~Inquiry() {
  if (on_helper_ && backend_ != nullptr) context_.host.give_back(*backend_, pool::Return::as_is);
}

bool Inquiry::advance() {
  const Time deadline = work_->began + kDeadline;
  if (context_.host.now() >= deadline || (backend_ != nullptr && backend_->conversation.lost())) {
    return true;
  }
  context_.host.wake_at(deadline);
  if (work_->step == Step::analyse) analyse();
  if (work_->step == Step::check || work_->step == Step::query) {
    if (!find_backend()) return !context_.host.helpers_coming();
    work_->step == Step::check ? check_stamps() : query();
  }
  return work_->step == Step::ended;
}

bool Inquiry::find_backend() {
  if (backend_ != nullptr) return true;
  backend_ = context_.host.borrow_helper(1);
  if (backend_ != nullptr) wipe_settings(*backend_, work_->shapes);
  return backend_ != nullptr;
}

void Inquiry::check_stamps() {
  work_->step = Step::waiting;
  for (const auto& [shape, verdict] : work_->stamped) {
    backend_->conversation.run(sql::stamp_query(verdict->stamp), Route::hidden,
                               [work = work_, checked = shape](const Answer& answer) {
                                 if (answer.value() == "t") {
                                   return Shapes::confirm(*checked, work->began);
                                 }
                                 work->shapes.forget(*checked);
                                 work->unknown.push_back(checked);
                               });
  }
  backend_->conversation.sync(Route::hidden,
                              [work = work_](const Answer&) { work->step = Step::analyse; });
}

void Inquiry::analyse() {
  work_->step = work_->unknown.empty() ? Step::ended : Step::waiting;
  if (work_->unknown.empty()) return;
  auto take_step = [work = work_, config = context_.config] {
    if (!work->analysis) {
      std::vector<std::string> texts;
      texts.reserve(work->unknown.size());
      for (const ShapePtr& shape : work->unknown) texts.push_back(shape->text);
      work->analysis = std::make_unique<sql::Analysis>(std::move(texts), config->safe_functions);
    }
    work->command = work->analysis->step(work->rows);
    if (work->command) return;
    work->verdicts = work->analysis->take_verdicts();
    work->analysis.reset();
  };
  context_.host.in_background(std::move(take_step), [work = work_] {
    work->step = work->command ? Step::query : Step::ended;
    work->record();
  });
}

void Inquiry::query() {
  work_->step = Step::waiting;
  pool::Conversation& conversation = backend_->conversation;
  conversation.run({std::string(sql::kCatalogPreamble)}, Route::hidden);
  conversation.run(*work_->command, Route::hidden, [work = work_](Answer& answer) {
    work->rows = std::move(answer.rows);
    if (answer.ok()) return;
    work->record_failure(answer.error);
    work->unknown.clear();
  });
  conversation.sync(Route::hidden, [work = work_](const Answer&) { work->step = Step::analyse; });
}

}  // namespace pgfan::relay
