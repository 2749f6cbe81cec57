#include "proxy/relay/reader.h"

#include <absl/strings/ascii.h>

#include <algorithm>

#include "proxy/sql/builtins.h"

namespace pgfan::relay {
namespace {

// Other encodings are read only while the text is ASCII.
int32_t characters(std::string_view utf8) {
  return static_cast<int32_t>(std::ranges::count_if(
      utf8, [](char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) != 0x80U; }));
}

bool has_unjudged_type(std::string_view types) {
  protocol::Reader reader(types);
  for (size_t left = reader.u16(); left > 0; --left) {
    const sql::Oid type = reader.u32();
    if (!sql::is_builtin(type) || sql::is_name_type(type)) return true;
  }
  return false;
}

}  // namespace

void StatementReader::fill(Statement& statement, const sql::Scanned& scanned) {
  statement.shape = context_.database.shapes.intern(scanned.shape);
  statement.lead = scanned.lead;
  statement.marks = scanned.marks;
  statement.prepared_name = scanned.prepared_name;
  note_settings(scanned);
}

const std::vector<sql::Scanned>* StatementReader::scan(std::string_view text) {
  if (const auto* scanned = context_.scanner.scan(text, dialect_)) return scanned;
  // Text in another encoding still shows which settings it names.
  std::string ascii(text);
  std::ranges::replace_if(ascii, [](char byte) { return !absl::ascii_isascii(byte); }, '_');
  if (const auto* scanned = context_.scanner.scan(ascii, dialect_)) {
    for (const sql::Scanned& each : *scanned) note_settings(each);
  }
  return nullptr;
}

void StatementReader::note_settings(const sql::Scanned& scanned) {
  for (const std::string& name : scanned.settings_named) state_.note_written(name);
}

StatementPtr StatementReader::read(const protocol::Parse& parse) {
  auto statement = std::make_shared<Statement>();
  statement->text = parse.text;
  statement->types = parse.types;
  statement->declares_unjudged_type = has_unjudged_type(parse.types);
  statement->dialect = dialect_;
  const std::vector<sql::Scanned>* scanned = scan(parse.text);
  if (scanned != nullptr && scanned->size() == 1) fill(*statement, scanned->front());
  // The empty statement does as little as BEGIN.
  if (scanned != nullptr && scanned->empty()) statement->lead = sql::Lead::transaction_end;
  return statement;
}

const StatementPtr& StatementReader::read(const protocol::Parse& parse, uint64_t offset) {
  StatementPtr& statement = inbox_.statement_at(offset);
  if (!statement || statement->dialect != dialect_) statement = read(parse);
  return statement;
}

const ScriptPtr& StatementReader::read(const Message& query, uint64_t offset) {
  ScriptPtr& script = inbox_.script_at(offset);
  const bool begun = inbox_.split() && offset == inbox_.position().offset;
  if (script && (script->dialect == dialect_ || begun)) return script;
  script = std::make_shared<Script>();
  script->dialect = dialect_;
  const auto decoded = query.whole() ? protocol::Query::decode(query.body()) : std::nullopt;
  const auto* scanned = decoded ? scan(decoded->text) : nullptr;
  if (scanned == nullptr) {
    script->pieces.push_back({std::make_shared<Statement>()});
    return script;
  }
  size_t begin = 0;
  int32_t position = 0;
  for (const sql::Scanned& each : *scanned) {
    auto statement = std::make_shared<Statement>();
    statement->text = each.text;
    statement->dialect = dialect_;
    fill(*statement, each);
    const size_t previous = std::exchange(begin, each.text.data() - decoded->text.data());
    position += characters(decoded->text.substr(previous, begin - previous));
    script->pieces.push_back({std::move(statement), begin, position});
  }
  return script;
}

void RequestReader::assume(const Request& earlier) {
  if (earlier.parses && !earlier.name.empty()) {
    assumed_.insert_or_assign(std::string(earlier.name), earlier.statement);
  }
}

std::optional<Request> RequestReader::next() {
  const std::optional<Message> message = inbox_.at(position_.offset);
  if (!message || !message->whole()) return std::nullopt;
  return message->type == 'Q' ? next_piece(*message) : next_extended();
}

std::optional<Request> RequestReader::next_piece(const Message& query) {
  const ScriptPtr& script = statements_.read(query, position_.offset);
  if (position_.piece == script->pieces.size()) return std::nullopt;
  Request request{script->pieces[position_.piece].statement, script, position_};
  request.syncs = request.awaited = ++position_.piece == script->pieces.size();
  if (request.syncs) position_ = {position_.offset + query.size, 0};
  request.end = position_;
  return request;
}

std::optional<Request> RequestReader::next_extended() {
  uint64_t offset = position_.offset;
  std::optional<Message> message = inbox_.at(offset);
  // The body of the next message if it has this type; it is then passed.
  const auto take = [&](char type) -> std::optional<std::string_view> {
    if (!message || message->type != type || !message->whole()) return std::nullopt;
    const std::string_view body = message->body();
    offset += message->size;
    message = inbox_.at(offset);
    return body;
  };
  const auto take_describe = [&](char kind, std::string_view* name) {
    const auto body = take('D');
    if (!body) return true;
    const auto target = protocol::Target::decode(*body);
    if (target && name != nullptr) *name = target->name;
    return target && target->kind == kind && (name != nullptr || target->name.empty());
  };

  std::optional<protocol::Parse> parse;
  if (const auto body = take('P')) {
    parse = protocol::Parse::decode(*body);
    if (!parse) return std::nullopt;
  }
  std::string_view described;
  if (!take_describe(protocol::Target::kStatement, &described)) return std::nullopt;
  const auto bind = protocol::Bind::decode(take('B').value_or(""));
  if (!bind || !bind->portal.empty() || (parse && parse->name != bind->statement) ||
      (described.data() != nullptr && described != bind->statement) ||
      !take_describe(protocol::Target::kPortal, nullptr)) {
    return std::nullopt;
  }
  const uint64_t execute_at = offset;
  const auto execute = protocol::Execute::decode(take('E').value_or(""));
  if (!execute || !execute->portal.empty()) return std::nullopt;

  const std::string_view name = bind->statement;
  const auto assumed = assumed_.find(name);
  if (parse && !name.empty() && (assumed != assumed_.end() || prepared_.named.contains(name))) {
    return std::nullopt;
  }
  StatementPtr statement;
  if (parse) {
    statement = statements_.read(*parse, position_.offset);
  } else {
    statement = assumed != assumed_.end() ? assumed->second : prepared_.find(name);
  }
  if (!statement) return std::nullopt;
  Request request{.statement = std::move(statement),
                  .begin = position_,
                  .execute_at = execute_at,
                  .name = name,
                  .arguments = bind->arguments,
                  .row_limit = execute->row_limit,
                  .parses = parse.has_value()};
  assume(request);
  position_.offset = offset;
  absorb_ending(request);
  return request;
}

void RequestReader::absorb_ending(Request& request) {
  if (request.script) return;
  while (!request.syncs) {
    const std::optional<Message> message = inbox_.at(position_.offset);
    if (!message || (message->type != 'H' && message->type != 'S')) break;
    position_.offset += message->size;
    request.awaited = true;
    request.syncs = message->type == 'S';
  }
  request.end = position_;
}

}  // namespace pgfan::relay
