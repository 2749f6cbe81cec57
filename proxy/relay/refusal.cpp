#include "proxy/relay/refusal.h"

#include <algorithm>

#include "proxy/relay/failure.h"

namespace pgfan::relay {
namespace {

using pool::Route;

// Refusing a BEGIN leaves a failed transaction, or the writes sent behind it would each commit.
bool begins_block(Relay& relay, const Message& message) {
  const uint64_t offset = relay.inbox.position().offset;
  const auto begins = [](const StatementPtr& statement) {
    return statement && statement->lead == sql::Lead::begin;
  };
  if (message.type == 'Q') {
    return std::ranges::any_of(relay.statements.read(message, offset)->pieces, begins,
                               &Script::Piece::statement);
  }
  const auto parse = message.type == 'P' ? protocol::Parse::decode(message.body()) : std::nullopt;
  const auto bind = message.type == 'B' ? protocol::Bind::decode(message.body()) : std::nullopt;
  return (parse && begins(relay.statements.read(*parse, offset))) ||
         (bind && begins(relay.prepared.find(bind->statement)));
}

// What is sent behind it must not meet the statement that it would have replaced.
void drop_replaced_statement(Relay& relay, const Message& message) {
  if (message.type == 'Q' || (message.type == 'P' && message.body().starts_with('\0'))) {
    relay.prepared.unnamed.define(nullptr);
  }
}

// It is answered with ReadyForQuery, without a Sync.
bool is_self_contained(const Message& message) {
  return message.type == 'Q' || message.type == 'F';
}

}  // namespace

void refuse_on_home(Relay& relay, const protocol::Error& error) {
  const Message message = *relay.inbox.front();
  pool::Conversation& home = relay.conversation();
  if (home.idle() && begins_block(relay, message)) {
    home.query("begin", Route::hidden);
    relay.prepared.unnamed.set_on_home(false);
  }
  drop_replaced_statement(relay, message);
  fail_home(home, relay.outbox, error);
  if (!is_self_contained(message)) return;
  home.sync(Route::shown);
  relay.inbox.discard(message);
}

void StandIn::refuse(const protocol::Error& error) {
  const Message message = *relay_.inbox.front();
  error.encode(relay_.outbox.buffer());
  skipping_ = !is_self_contained(message);
  discard(message);
}

bool StandIn::serve(const Message& message) {
  const bool needs_server = std::string_view("SHdcf").find(message.type) == std::string_view::npos;
  if (needs_server && !skipping_) return false;
  skipping_ = skipping_ && message.type != 'S';
  discard(message);
  return true;
}

void StandIn::discard(const Message& message) {
  Transaction& transaction = relay_.transaction;
  if (begins_block(relay_, message)) transaction.block = Transaction::Block::failed;
  drop_replaced_statement(relay_, message);
  if (!skipping_ && (message.type == 'S' || is_self_contained(message))) {
    protocol::encode_ready(relay_.outbox.buffer(), transaction.failed() ? 'E' : 'I');
  }
  relay_.inbox.discard(message);
}

}  // namespace pgfan::relay
