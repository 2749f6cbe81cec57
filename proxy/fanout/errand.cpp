#include "proxy/fanout/errand.h"

#include "proxy/fanout/staffing.h"
#include "proxy/relay/residue.h"

namespace pgfan::fanout {

using pool::Answer;
using pool::Route;
using protocol::Target;

Errand::Errand(relay::Context& context, relay::Relay& relay, const relay::Request& request,
               const relay::Reading& reading, pool::Backend& backend, size_t memory)
    : context_(context), relay_(relay), request_(request), backend_(&backend), output_(memory) {
  pool::Conversation& conversation = backend.conversation;
  conversation.set_listener(this);
  if (!backend.shares_server_with(*relay.home())) {
    stage_ = Stage::declined;
    return;
  }
  const relay::Settings settings = enlist(backend, context, reading);
  relay::discard_foreign_sequences(backend, 0);
  conversation.run(settings.command(relay::Settings::Scope::session), Route::hidden,
                   [this](const Answer& answer) {
                     if (answer.value() != "t") stage_ = Stage::declined;
                   });
  if (!request.script && !request.parses) {
    // A write cannot be taken back, so its result is compared with the client's idea of it first.
    const relay::Statement& statement = *request.statement;
    conversation.parse({"", statement.text, statement.types}, Route::hidden);
    conversation.describe({Target::kStatement}, Route::hidden, [this](const Answer& answer) {
      const std::optional<std::string>& expected = request_.statement->result_type;
      if (!answer.ok() || (expected && *expected != protocol::result_type(answer.columns))) {
        stage_ = Stage::declined;
      }
    });
  }
  conversation.sync(Route::hidden);
}

Errand::~Errand() {
  give_back();
}

// One that is still running is closed, and the server lets it finish as it would for the client.
void Errand::give_back() {
  if (backend_ == nullptr) return;
  context_.host.give_back(*std::exchange(backend_, nullptr),
                          cancelled_ ? pool::Return::close : pool::Return::reset);
}

void Errand::advance() {
  if (stage_ == Stage::preparing && backend_->conversation.drained()) send();
  if (stage_ == Stage::finished || stage_ == Stage::declined) give_back();
}

// The client's own messages, on the unnamed statement.
void Errand::send() {
  stage_ = Stage::running;
  started_ = context_.host.now();
  pool::Conversation& conversation = backend_->conversation;
  const relay::StatementPtr& statement = request_.statement;
  for (uint64_t offset = request_.begin.offset; offset < request_.end.offset;) {
    const relay::Message message = *relay_.inbox.at(offset);
    offset += message.size;
    if (message.type == 'P') {
      conversation.parse({"", statement->text, statement->types}, Route::shown);
      conversation.describe({Target::kStatement}, Route::quiet, [this](const Answer& answer) {
        parsed_ = answer.ok();
        if (parsed_) request_.statement->take_description(answer);
      });
    } else if (message.type == 'B') {
      conversation.bind({"", "", protocol::Bind::decode(message.body())->arguments}, Route::shown);
    } else if (message.type == 'D') {
      conversation.describe({message.body().front()}, Route::shown);
    } else if (message.type != 'H') {
      conversation.send(message.bytes, {message.type});
    }
  }
}

void Errand::publish() {
  relay::Database& database = context_.database;
  database.publish(database.shapes.verdict(*request_.statement->shape).get(), context_.host.now());
}

void Errand::on_reply(const pool::Owed& owed, const protocol::Piece& piece) {
  if (stage_ != Stage::running || owed.request == 0 || piece.type == 'S') return;
  if (piece.type == 'C' || piece.type == 'Z') publish();
  if (!output_.append(piece.bytes)) {
    return backend_->conversation.lose(
        protocol::Error::fatal("53100", "the result does not fit in pgfan's temporary file"));
  }
  mid_message_ = !piece.last;
  if (piece.type != 'Z') return;
  stage_ = Stage::finished;
  finished_ = context_.host.now();
}

void Errand::on_lost(const protocol::Error& error) {
  if (stage_ == Stage::preparing) stage_ = Stage::declined;
  if (stage_ != Stage::running) return;
  stage_ = Stage::finished;
  finished_ = context_.host.now();
  publish();
  auto unknown =
      protocol::Error::statement(
          "08007", "pgfan lost the connection that ran this statement, so its outcome is unknown")
          .with_detail(error.message())
          .with_hint("It was not run again. Check whether it took effect before you retry it.");
  protocol::Buffer ending;
  unknown.encode(ending);
  protocol::encode_ready(ending, 'I');
  if (mid_message_ || !output_.append(ending.view())) {
    relay_.conversation().lose(unknown.with_severity("FATAL"));
  }
}

bool Errand::deliver() {
  while (output_.size() > 0 && !relay_.outbox.full()) {
    const std::string bytes = output_.take(relay::Outbox::kHighWater);
    if (bytes.empty()) {
      relay_.conversation().lose(protocol::Error::fatal("58030", "pgfan lost a spooled result"));
      return false;
    }
    relay_.outbox.from_helper(bytes, output_.size() == 0 && !mid_message_);
  }
  // Only the head can be paused: nothing of this client waits for its locks.
  if (backend_ != nullptr) backend_->paused = relay_.outbox.full();
  if (stage_ != Stage::finished || output_.size() > 0) return false;

  if (request_.script || (request_.parses && request_.name.empty())) {
    relay_.prepared.define("", parsed_ ? request_.statement : nullptr);
  } else if (parsed_) {
    relay_.prepared.define(request_.name, request_.statement);
  }
  while (relay_.inbox.position() < request_.end) relay_.inbox.pop(*relay_.inbox.front());
  return true;
}

void Errand::cancel() {
  if (stage_ != Stage::running) return;
  cancelled_ = true;
  context_.host.cancel(*backend_);
}

}  // namespace pgfan::fanout
