#include "proxy/relay/relay.h"

// From the client to home, a step of a request at a time, with Queries taken apart.
namespace pgfan::relay {

using pool::Route;

bool Relay::open(const Request& request, pool::Then on_bound) {
  timing_ = Timing::by_caller;
  bool opened = true;
  if (request.script) {
    const int32_t position = request.script->pieces[request.begin.piece].position;
    inbox.split_at(request.begin.piece);
    prepared.define("", nullptr);
    count(*request.statement);
    conversation().parse({"", request.statement->text}, Route::piece, nullptr, position);
    conversation().bind({}, Route::piece, std::move(on_bound), position);
    conversation().describe({}, Route::piece);
  } else {
    opened = forward_until(request.execute_at, on_bound);
  }
  timing_ = Timing::here;
  return opened;
}

void Relay::execute(const Request& request, pool::Then on_done) {
  if (request.script) {
    const int32_t position = request.script->pieces[request.begin.piece].position;
    conversation().execute({}, Route::piece, std::move(on_done), position);
    inbox.split_at(request.begin.piece + 1);
  } else {
    const Message message = *inbox.front();
    send_execute(message, std::move(on_done));
    inbox.pop(message);
  }
}

void Relay::pass_over(const Request& request) {
  if (request.script) return inbox.split_at(request.begin.piece + 1);
  portal_passed_over_ = true;
  inbox.pop(*inbox.front());
}

void Relay::finish(const Request& request) {
  if (request.script) {
    if (request.syncs && inbox.position() < request.end) end_split_query();
    return;
  }
  while (inbox.position() < request.end) {
    const Message message = *inbox.front();
    if (message.type == 'S') conversation().sync(Route::shown);
    inbox.pop(message);
  }
}

void Relay::end_split_query() {
  conversation().sync(Route::shown);
  // A Query leaves a portal only if executing it failed. Before the Sync, an error would have the
  // Close skipped.
  if (!std::exchange(piece_failed_, false) && transaction_.block != Transaction::Block::none) {
    conversation().close({}, Route::hidden);
    conversation().sync(Route::hidden);
  }
  inbox.pop(*inbox.front());
}

bool Relay::forward_rest() {
  // The server would skip a Query that follows an error in the extended protocol.
  if (!conversation().drained()) {
    conversation().flush();
    return false;
  }
  const Message message = *inbox.front();
  const size_t piece = inbox.position().piece;
  if (conversation().skipping() ||
      piece == inbox.script_at(inbox.position().offset)->pieces.size()) {
    end_split_query();
    return true;
  }
  if (!send_query(message, piece)) return false;
  inbox.pop(message);
  return true;
}

}  // namespace pgfan::relay
