#include "proxy/relay/relay.h"

#include <span>

#include "pool/ticket.h"

// From the client to home, a message at a time.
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

Relay::Relay(Context& context, protocol::Buffer& client, std::string application_name)
    : outbox(client),
      prepared(context, outbox),
      statements(context, inbox, state),
      footprint(context, state),
      context_(context),
      login_name_(application_name),
      application_name_(std::move(application_name)) {}

void Relay::attach(pool::Backend& home) {
  home_ = &home;
  home.conversation.set_listener(this);
  home.conversation.keep_own_statements(context_.pools_transactions());
  prepared.on_new_home();
  if (transaction_.block == Transaction::Block::failed) {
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
  stopwatch_.stop(context_);
  prepared.on_drained();
  if (!conversation().idle()) return;
  footprint.on_idle();
  state.on_transaction_end(true);
}

void Relay::count(const Statement& statement) {
  footprint.add(statement);
  const ShapePtr& shape = statement.shape;
  stopwatch_.add(timing_ == Timing::here ? shape : nullptr, context_.host.now());
  if (shape && shape->expected() >= pool::kSlowStatement) context_.host.set_slow(true);
}

bool Relay::forward(const Message& message, const pool::Then& on_bound) {
  // The server ignores COPY data that comes too late, and so needs none of it.
  const bool ignored = is_copy_message(message.type)
                           ? conversation().drained()
                           : conversation().skipping() && message.type != 'S';
  if (ignored) {
    drop(message);
    return true;
  }
  if (conversation().backlog() > kMostBacklog) {
    conversation().flush();
    return false;
  }
  if (!send(message, on_bound)) return false;
  discarding_tail_ = false;
  inbox.pop(message);
  return true;
}

void Relay::drop(const Message& message) {
  discarding_tail_ = true;
  inbox.pop(message);
}

void Relay::forward_tail() {
  if (!discarding_tail_) {
    if (conversation().backlog() > kMostBacklog) return;
    conversation().send_raw(inbox.tail());
  }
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
        if (target->kind == Target::kStatement)
          return prepared.close(*home_, message, target->name);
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
  const bool follows = context_.pools_transactions();
  if (!prepared.parse(*home_, message, name, statement, follows)) return false;
  // One that could not follow the client ties it to this backend.
  const StatementPtr& kept = prepared.find(name);
  if (!kept || (follows && !name.empty() && !kept->key)) footprint.add(kUnread);
  return true;
}

bool Relay::send_bind(const Message& message, const pool::Then& then) {
  const auto bind = protocol::Bind::decode(message.body());
  std::string_view name = bind ? bind->statement : "";
  const StatementPtr& known = prepared.find(name);
  const Statement& statement = known ? *known : kUnread;
  const bool doomed = transaction_.block == Transaction::Block::failed &&
                      statement.lead != sql::Lead::transaction_end;
  if (!prepared.locate(*home_, name, doomed)) return false;
  if (!prepared.may_expose(conversation(), statement)) return false;
  prepared.expose(*home_, statement);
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
  const bool like_empty =
      transaction_.block == Transaction::Block::failed && known && known->result_type == "";
  const bool drained = conversation().drained();
  if (!prepared.locate(*home_, target->name, like_empty)) {
    if (drained && transaction_.block != Transaction::Block::failed) prepared.set_describing(known);
    return false;
  }
  conversation().describe(*target, Route::shown,
                          target->name.empty() ? prepared.remember_description() : nullptr);
  return true;
}

bool Relay::send_execute(const Message& message, pool::Then then) {
  // The client takes the portal to be exhausted.
  if (portal_passed_over_ && message.body().starts_with('\0')) {
    portal_passed_over_ = false;
    conversation().execute({}, Route::quiet);
  }
  prepared.on_execute();
  // A further Execute of a portal is work too.
  if (!busy()) stopwatch_.add(nullptr, context_.host.now());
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
    prepared.expose(*home_, *piece.statement);
    count(*piece.statement);
  }
  prepared.on_execute();
  if (!pieces.empty()) portal_passed_over_ = false;
  pool::Then then = prepared.drop_unnamed(conversation());
  if (first_piece == 0) {
    conversation().send(message.bytes, {.request = 'Q', .then = std::move(then)});
    return true;
  }
  // A Query of one statement is no implicit transaction block, so something goes in front.
  constexpr std::string_view kFiller = "select;";
  const std::string_view text = protocol::Reader(message.body()).cstring();
  hiding_filler_ = true;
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

}  // namespace pgfan::relay
