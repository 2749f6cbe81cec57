#include "proxy/fanout/read_ahead.h"

#include <algorithm>

#include "proxy/fanout/gain.h"
#include "proxy/fanout/rules.h"

namespace pgfan::fanout {
namespace {

// The trigger and the statements before it that values may be copied from.
constexpr size_t kSourceStatements = 4;
constexpr size_t kValuesEach = 16;

uint64_t key_of(const relay::Shape& shape) {
  return std::hash<std::string>()(shape.text);
}

std::optional<Question> question_of(const relay::Request& request) {
  const relay::Statement& statement = *request.statement;
  if (barrier(statement, nullptr) || !ends_alone(request) ||
      statement.text.size() + request.arguments.size() > Predictor::kLongestQuestion) {
    return std::nullopt;
  }
  const auto arguments = protocol::Arguments::decode(request.arguments);
  if (!arguments) return std::nullopt;
  Question question;
  question.form = {{},
                   statement.types,
                   std::string(arguments->formats),
                   std::string(arguments->result_formats),
                   arguments->values.size(),
                   request.row_limit};
  const char* rest = statement.text.data();
  for (const std::string_view constant : sql::constants(statement.text, statement.dialect)) {
    question.form.text.emplace_back(rest, constant.data());
    question.values.push_back({true, std::string(constant)});
    rest = constant.data() + constant.size();
  }
  question.form.text.emplace_back(rest);
  for (const auto& value : arguments->values) {
    question.values.push_back({false, std::optional<std::string>(value)});
  }
  return question;
}

}  // namespace

bool Guess::matches(const relay::Request& request) const {
  const relay::Statement& asked = *request.statement;
  return asked.text == statement->text && asked.types == statement->types &&
         asked.dialect == statement->dialect && request.arguments == arguments &&
         request.row_limit == row_limit && ends_alone(request) && is_reproducible(request) &&
         !(request.script && (asked.marks.parameters || asked.marks.needs_whole_query));
}

void ReadAhead::on_answered() {
  if (!answered_at_ && observed_ != relay_.inbox.position()) answered_at_ = context_.host.now();
}

Predictor::Sources ReadAhead::sources(Trail::const_iterator trigger) const {
  Predictor::Sources sources{};
  for (size_t first = 0; first < sources.size() && trigger != trail_.end();
       first += kValuesEach, ++trigger) {
    const auto& values = trigger->question.values;
    const size_t count = std::min({values.size(), kValuesEach, sources.size() - first});
    for (size_t index = 0; index < count; ++index) sources.at(first + index) = &values[index];
  }
  return sources;
}

void ReadAhead::observe(const relay::Request& request) {
  if (std::exchange(observed_, request.begin) == request.begin) return;
  const Time now = context_.host.now();
  const std::optional<Time> answered_at = std::exchange(answered_at_, std::nullopt);
  std::optional<Question> question = question_of(request);
  const bool chained = std::exchange(on_trail_, question.has_value()) && answered_at &&
                       now - *answered_at <= context_.fanout->read_ahead_gap;
  if (!question) return;

  size_t step = 0;
  for (auto earlier = trail_.cbegin();
       chained && earlier != trail_.cend() && step < Predictor::kMostSteps; ++earlier, ++step) {
    if (earlier->shape->expected() >= kTrigger) {
      predictor_->learn(key_of(*earlier->shape), step, sources(earlier), *question, now);
    }
    if (!earlier->chained) break;
  }
  trail_.push_front({request.statement->shape, std::move(*question), chained});
  if (trail_.size() > Predictor::kMostSteps + kSourceStatements) trail_.pop_back();
}

std::optional<Guess> ReadAhead::build(const Question& question) {
  const Question::Form& form = question.form;
  std::string text = form.text.front();
  protocol::Arguments arguments{form.formats, {}, form.result_formats};
  for (size_t index = 0; index < question.values.size(); ++index) {
    const Question::Value& value = question.values[index];
    if (value.is_constant) {
      text.append(*value.bytes).append(form.text.at(index + 1));
    } else {
      arguments.values.emplace_back(value.bytes);
    }
  }
  // Read anew, because it is the finished text that must be a read.
  relay::StatementPtr statement = relay_.statements.read(protocol::Parse{"", text, form.types});
  if (barrier(*statement, nullptr)) return std::nullopt;
  const relay::VerdictPtr verdict = context_.database.shapes.verdict(*statement->shape);
  // No write could be seen to outdate one that finds its tables only as it runs.
  if (!verdict || barrier(*statement, verdict.get()) || verdict->resolves_values)
    return std::nullopt;
  return Guess{std::move(statement), arguments.encode(), form.row_limit};
}

std::vector<Guess> ReadAhead::guesses(const relay::Request& trigger) {
  std::vector<Guess> guesses;
  if (!on_trail_ || trigger.statement->shape->expected() < kTrigger) return guesses;
  const relay::Shape& shape = *trigger.statement->shape;
  // A read of no table, such as a bare pg_sleep, may be there to let time pass.
  const relay::VerdictPtr verdict = context_.database.shapes.verdict(shape);
  if (!verdict || verdict->tables_read.empty()) return guesses;

  size_t worthwhile = 0;
  const uint64_t key = key_of(shape);
  for (const Question& question :
       predictor_->predict(key, sources(trail_.begin()), context_.host.now())) {
    std::optional<Guess> guess = build(question);
    if (!guess) break;
    guess->trigger = key;
    guess->step = guesses.size();
    guesses.push_back(std::move(*guess));
    if (Gain::time_of(*guesses.back().statement->shape) >= context_.fanout->min_gain) {
      worthwhile = guesses.size();
    }
  }
  guesses.resize(worthwhile);
  return guesses;
}

}  // namespace pgfan::fanout
