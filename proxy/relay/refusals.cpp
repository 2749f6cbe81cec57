#include <algorithm>

#include "proxy/relay/relay.h"

// Answers statements that are not to run: cancelled ones, and those for which no home could be had.
namespace pgfan::relay {

using pool::Route;

// Refusing a BEGIN leaves a failed transaction, or the writes sent behind it would each commit.
bool Relay::begins_block(const Message& message) {
  const uint64_t offset = inbox.position().offset;
  const auto begins = [](const StatementPtr& statement) {
    return statement && statement->lead == sql::Lead::begin;
  };
  if (message.type == 'Q') {
    return std::ranges::any_of(statements.read(message, offset)->pieces, begins,
                               &Script::Piece::statement);
  }
  const auto parse = message.type == 'P' ? protocol::Parse::decode(message.body()) : std::nullopt;
  const auto bind = message.type == 'B' ? protocol::Bind::decode(message.body()) : std::nullopt;
  return (parse && begins(statements.read(*parse, offset))) ||
         (bind && !bind->statement.empty() && begins(prepared.find(bind->statement)));
}

void Relay::answer_ready() {
  protocol::encode_ready(outbox.buffer(),
                         transaction_.block == Transaction::Block::failed ? 'E' : 'I');
}

void Relay::refuse(const protocol::Error& error) {
  const Message message = *inbox.front();
  const bool self_contained = message.type == 'Q' || message.type == 'F';
  if (message.type == 'Q') prepared.define("", nullptr);
  if (home_ != nullptr) {
    if (conversation().idle() && begins_block(message))
      conversation().query("begin", Route::hidden);
    fail_home(conversation(), outbox, error);
    if (!self_contained) return;
    conversation().sync(Route::shown);
  } else {
    error.encode(outbox.buffer());
    refusing_ = !self_contained;
    if (refusing_) return;
    if (begins_block(message)) transaction_.block = Transaction::Block::failed;
    answer_ready();
  }
  drop(message);
}

bool Relay::discard_refused() {
  if (!refusing_) return false;
  const std::optional<Message> message = inbox.front();
  if (!message || message->type == 'X' || message->type == Message::kGarbage) return false;
  refusing_ = message->type != 'S';
  if (begins_block(*message)) transaction_.block = Transaction::Block::failed;
  if (!refusing_) answer_ready();
  drop(*message);
  return true;
}

}  // namespace pgfan::relay
