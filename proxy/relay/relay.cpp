#include "proxy/relay/relay.h"

#include <span>

#include "pool/ticket.h"
#include "proxy/relay/failure.h"

namespace pgfan::relay {
namespace {

using pool::Route;
using protocol::Target;

// Stands for SQL that pgfan has not seen.
const Statement kUnread;

bool is_copy_message(char type) {
  return type == 'd' || type == 'c' || type == 'f';
}

}  // namespace

Relay::Relay(Context& context, protocol::Buffer& client, const protocol::Parameters& greeting)
    : outbox(client),
      reported(greeting),
      state(context.role, value_of(greeting, "is_superuser") == "on"),
      prepared(context, outbox),
      statements(context, inbox, state, reported.dialect()),
      footprint(context, state),
      context_(context),
      replies_(context, *this) {}

void Relay::attach(pool::Backend& home) {
  home_ = &home;
  replies_.listen_to(home.conversation);
  home.conversation.keep_own_statements(context_.pools_transactions());
  prepared.unnamed.set_on_home(false);
  reported.on_new_home(home, outbox.buffer());
  if (transaction.failed()) {
    home.conversation.query("begin", Route::hidden);
    fail_home(home.conversation, outbox, std::nullopt);
    home.conversation.sync(Route::hidden);
  }
  context_.database.round_trip.store(home.round_trip, std::memory_order_relaxed);
}

pool::Backend& Relay::detach() {
  home_->conversation.set_listener(nullptr);
  home_->conversation.keep_own_statements(true);
  return *std::exchange(home_, nullptr);
}

void Relay::catch_up() {
  if (home_ == nullptr || !conversation().drained()) return;
  stopwatch.stop(context_);
  prepared.on_drained();
  if (!conversation().idle()) return;
  prepared.aliases.on_idle();
  reported.on_idle();
  footprint.on_idle();
  state.on_transaction_end(true);
}

void Relay::count(const Statement& statement) {
  footprint.add(statement);
  reported.on_statement(statement.text, *home_);
  const ShapePtr& shape = statement.shape;
  stopwatch.add(timing_ == Timing::here ? shape : nullptr, context_.host.now());
  if (shape && shape->expected() >= pool::kSlowStatement) context_.host.set_slow(true);
}

bool Relay::forward(const Message& message, const pool::Then& on_bound) {
  // The server ignores COPY data that comes too late, and so needs none of it.
  const bool ignored = is_copy_message(message.type)
                           ? conversation().drained()
                           : conversation().skipping() && message.type != 'S';
  if (ignored) {
    inbox.discard(message);
    return true;
  }
  if (conversation().backlog() > kMostBacklog) {
    conversation().flush();
    return false;
  }
  if (!send(message, on_bound)) return false;
  inbox.pop(message);
  return true;
}

void Relay::forward_tail() {
  if (conversation().backlog() > kMostBacklog) return;
  conversation().send_raw(inbox.tail());
  inbox.pop_tail();
}

bool Relay::send(const Message& message, const pool::Then& on_bound) {
  switch (message.type) {
    case 'P':
      return send_parse(message);
    case 'B':
      return send_bind(message, on_bound);
    case 'D':
      return send_describe(message);
    case 'E':
      return send_execute(message, nullptr);
    case 'Q':
      return send_query(message, 0);
    case 'C':
      if (const auto target = Target::decode(message.body())) {
        if (target->kind == Target::kStatement) {
          return prepared.close(conversation(), message, target->name);
        }
        if (target->name.empty()) portal_passed_over_ = false;
      }
      break;
    case 'F':
      count(kUnread);
      break;
    case 'H':
      conversation().keep_awake();
      return true;
    case 'd':
      conversation().send_raw(message.bytes);
      return true;
    default:
      break;
  }
  conversation().send(message.bytes, {message.type});
  return true;
}

bool Relay::send_parse(const Message& message) {
  const auto parse = message.whole() ? protocol::Parse::decode(message.body()) : std::nullopt;
  const StatementPtr statement = parse ? statements.read(*parse, inbox.position().offset) : nullptr;
  const std::string_view name = protocol::Reader(message.body()).cstring();
  if (!prepared.parse(*home_, message, name, statement)) return false;
  // One that could not follow the client ties it to this backend.
  if (!name.empty() && context_.pools_transactions() && !prepared.named.is_renamed(name)) {
    footprint.add(kUnread);
  }
  return true;
}

bool Relay::send_bind(const Message& message, const pool::Then& then) {
  const auto bind = protocol::Bind::decode(message.body());
  std::string_view name = bind ? bind->statement : "";
  const StatementPtr& known = prepared.find(name);
  const Statement& statement = known ? *known : kUnread;
  const bool doomed = transaction.failed() && statement.lead != sql::Lead::transaction_end;
  if (!prepared.locate(*home_, name, doomed)) return false;
  if (!prepared.may_expose(conversation(), statement)) return false;
  prepared.aliases.expose(*home_, statement);
  count(statement);
  if (bind && bind->portal.empty()) portal_passed_over_ = false;
  if (!bind || name.data() == bind->statement.data()) {
    conversation().send(message.bytes, {.request = 'B', .then = then});
  } else {
    const size_t to_come = message.size - message.bytes.size();
    conversation().bind({bind->portal, name, bind->arguments, to_come}, Route::shown, then);
    conversation().tag(statement.serial);
  }
  return true;
}

bool Relay::send_describe(const Message& message) {
  std::optional<Target> target = Target::decode(message.body());
  if (!target || target->kind != Target::kStatement) {
    conversation().send(message.bytes, {'D'});
    return true;
  }
  // A failed transaction still describes a statement that has no result.
  const StatementPtr& known = prepared.find(target->name);
  const bool like_empty = transaction.failed() && known && known->result_type == "";
  const bool drained = conversation().drained();
  if (!prepared.locate(*home_, target->name, like_empty)) {
    if (drained && !transaction.failed()) prepared.restorer.set_describing(known);
    return false;
  }
  conversation().describe(*target, Route::shown,
                          target->name.empty() ? prepared.unnamed.remember_description() : nullptr);
  return true;
}

bool Relay::send_execute(const Message& message, pool::Then then) {
  // The client takes the portal to be exhausted.
  if (portal_passed_over_ && message.body().starts_with('\0')) {
    portal_passed_over_ = false;
    conversation().execute({}, Route::quiet);
  }
  prepared.aliases.on_execute();
  // A further Execute of a portal is work too.
  if (!busy()) stopwatch.add(nullptr, context_.host.now());
  conversation().send(message.bytes, {.request = 'E', .then = std::move(then)});
  return true;
}

bool Relay::send_query(const Message& message, size_t first_piece) {
  const ScriptPtr script = statements.read(message, inbox.position().offset);
  const auto pieces = std::span(script->pieces).subspan(first_piece);
  for (const Script::Piece& piece : pieces) {
    if (!prepared.may_expose(conversation(), *piece.statement)) return false;
  }
  for (const Script::Piece& piece : pieces) {
    prepared.aliases.expose(*home_, *piece.statement);
    count(*piece.statement);
  }
  prepared.aliases.on_execute();
  if (!pieces.empty()) portal_passed_over_ = false;
  pool::Then then = prepared.unnamed.change(conversation(), nullptr);
  if (first_piece == 0) {
    conversation().send(message.bytes, {.request = 'Q', .then = std::move(then)});
    return true;
  }
  constexpr std::string_view kFiller = Replies::kFiller;
  const std::string_view text = protocol::Reader(message.body()).cstring();
  replies_.expect_filler();
  conversation().query(std::string(kFiller).append(text.substr(pieces.front().offset)), Route::rest,
                       std::move(then),
                       pieces.front().position - static_cast<int32_t>(kFiller.size()));
  return true;
}

bool Relay::forward_until(uint64_t offset, const pool::Then& on_bound) {
  while (inbox.position().offset < offset) {
    if (!forward(*inbox.front(), on_bound)) return false;
  }
  return true;
}

bool Relay::forward(const Request& request) {
  if (request.script) return forward(*inbox.front());
  return forward_until(request.end.offset);
}

bool Relay::open(const Request& request, pool::Then on_bound) {
  timing_ = Timing::by_caller;
  bool opened = true;
  if (request.script) {
    const int32_t position = request.script->pieces[request.begin.piece].position;
    inbox.split_at(request.begin.piece);
    prepared.unnamed.define(nullptr);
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
  if (!replies_.take_failed_piece() && transaction.block != Transaction::Block::none) {
    conversation().close({}, Route::hidden);
    conversation().sync(Route::hidden);
  }
  inbox.pop(*inbox.front());
}

bool Relay::forward_rest() {
  // The server would skip a Query that follows an error in the extended protocol.
  if (!conversation().drain()) return false;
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
