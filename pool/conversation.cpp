#include "pool/conversation.h"

#include <absl/hash/hash.h>
#include <fmt/core.h>

#include <algorithm>
#include <vector>

namespace pgfan::pool {
namespace {

using protocol::Piece;
using protocol::Target;

enum class Fit : uint8_t { wrong, part, end };

// The server's side of the protocol: what may answer each request, errors aside.
Fit fit(char request, char reply) {
  const auto among = [reply](auto... types) { return ((reply == types) || ...); };
  const auto judge = [](bool ends, bool is_part) {
    if (ends) return Fit::end;
    return is_part ? Fit::part : Fit::wrong;
  };
  switch (request) {
    case 'P':
      return judge(among('1'), false);
    case 'B':
      return judge(among('2'), false);
    case 'C':
      return judge(among('3'), false);
    case 'D':
      return judge(among('T', 'n'), among('t'));
    case 'E':
      return judge(among('C', 'I', 's'), among('D', 'G', 'H', 'd', 'c'));
    case 'S':
      return judge(among('Z'), among('E'));
    case 'Q':
      return judge(among('Z'), among('D', 'T', 'C', 'I', 'E', 'G', 'H', 'd', 'c'));
    case 'F':
      return judge(among('Z'), among('V', 'E'));
    default:
      return Fit::wrong;
  }
}

bool ends_copy(char request) {
  return request == 'c' || request == 'f';
}

bool ends_segment(char request) {
  return request == 'S' || request == 'Q' || request == 'F';
}

protocol::Error violation(std::string_view what) {
  return protocol::Error::fatal("08P01", fmt::format("the server broke the protocol: {}", what));
}

}  // namespace

uint64_t digest_of(const protocol::Parameters& reported) {
  uint64_t digest = 0;
  for (const auto& parameter : reported) {
    if (parameter.first != "application_name") digest += absl::HashOf(parameter);
  }
  return digest;
}

std::string_view Answer::value() const {
  if (rows.empty() || rows.front().empty()) return {};
  const auto& first = rows.front().front();
  return first ? std::string_view(*first) : std::string_view();
}

void Conversation::set_listener(Listener* listener) {
  listener_ = listener;
  for (Owed& owed : owed_) {
    owed.route = Route::hidden;
    if (!owed.lasting) owed.then = nullptr;
  }
}

void Conversation::expect(Owed owed) {
  if (lost()) return;
  if (ends_copy(owed.request)) {
    // It has no reply. Queued, it marks where a COPY that has yet to begin will end.
    if (copying_in()) {
      mode_ = Mode::normal;
    } else if (!owed_.empty()) {
      owed_.push_back(std::move(owed));
    }
    tail_ = synced() ? Tail::sync : Tail::request;
    return;
  }
  if (owed.request == 'S' && copying_in()) return note_copy_sync(CopySync::swallowed);
  tail_ = ends_segment(owed.request) ? Tail::sync : Tail::request;
  if (synced()) ++segment_;
  if (owed.request == 'S') mode_ = Mode::normal;
  if (!skipping()) owed_.push_back(std::move(owed));
}

void Conversation::send(std::string_view message, Owed owed) {
  if (owed.request == 'Q' || owed.request == 'F') fence_off_copy();
  out_.append(message);
  expect(std::move(owed));
}

void Conversation::parse(const protocol::Parse& parse, Route route, Then then, int32_t shift) {
  parse.encode(out_);
  expect({'P', route, shift, std::move(then)});
}

void Conversation::bind(const protocol::Bind& bind, Route route, Then then, int32_t shift) {
  bind.encode(out_);
  expect({'B', route, shift, std::move(then)});
}

void Conversation::describe(Target target, Route route, Then then) {
  target.encode(out_, 'D');
  expect({'D', route, 0, std::move(then)});
}

void Conversation::execute(protocol::Execute execute, Route route, Then then, int32_t shift) {
  execute.encode(out_);
  expect({'E', route, shift, std::move(then)});
}

void Conversation::close(Target target, Route route) {
  target.encode(out_, 'C');
  expect({'C', route});
}

void Conversation::query(std::string_view text, Route route, Then then, int32_t shift) {
  fence_off_copy();
  protocol::Query{text}.encode(out_);
  expect({'Q', route, shift, std::move(then)});
}

void Conversation::sync(Route route, Then then) {
  protocol::Writer(out_, 'S').bytes({});
  expect({'S', route, 0, std::move(then)});
}

void Conversation::flush() {
  if (tail_ != Tail::request) return;
  tail_ = Tail::flush_after_request;
  protocol::Writer(out_, 'H').bytes({});
}

void Conversation::keep_awake() {
  if (tail_ != Tail::sync) return flush();
  tail_ = Tail::flush_after_sync;
  protocol::Writer(out_, 'H').bytes({});
}

void Conversation::run(const protocol::Command& command, Route route, Then then) {
  std::string name(kOwnPrefix);
  if (const auto kept = own_.find(command.sql); kept != own_.end()) {
    name = kept->second;
  } else if (keep_own_ && own_.size() < kMostOwn) {
    name += fmt::format("own{}", ++own_names_);
    // A Parse that is skipped outright has no answer.
    if (!skipping()) own_.emplace(command.sql, name);
    parse({name, command.sql}, route, [this, sql = command.sql](const Answer& answer) {
      if (!answer.ok()) own_.erase(sql);
    });
    make_lasting();
  } else {
    // An error in the last one would have skipped its Close.
    close({Target::kStatement, name}, route);
    parse({name, command.sql}, route);
  }
  protocol::Arguments arguments;
  arguments.values.assign(command.parameters.begin(), command.parameters.end());
  bind({kOwnPrefix, name, arguments.encode()}, route);
  if (name == kOwnPrefix) close({Target::kStatement, name}, route);
  execute({kOwnPrefix}, route, std::move(then));
  close({Target::kPortal, kOwnPrefix}, route);
}

void Conversation::run_unnamed(std::string_view sql, Route route, Then then) {
  parse({"", sql}, route);
  bind({}, route);
  execute({}, route, std::move(then));
}

void Conversation::call(uint32_t function, Then then) {
  // No formats, no arguments, and the result as text.
  protocol::Writer(out_, 'F').u32(function).u16(0).u16(0).u16(0);
  expect({'F', Route::hidden, 0, std::move(then)});
}

void Conversation::query_or_lose(std::string_view text) {
  query(text, Route::hidden, [this](const Answer& answer) {
    if (!answer.ok()) lose(protocol::Error(answer.error).with_severity("FATAL"));
  });
  make_lasting();
}

void Conversation::make_lasting() {
  if (!owed_.empty() && !skipping() && !lost()) owed_.back().lasting = true;
}

void Conversation::close_own_statements() {
  for (const auto& [sql, name] : own_) close({Target::kStatement, name}, Route::quiet);
  own_.clear();
}

void Conversation::forget_statements() {
  own_.clear();
  ++deallocations_;
}

void Conversation::receive(std::string_view bytes) {
  while (!lost()) {
    const std::optional<Piece> piece = framer_.next(bytes);
    if (!piece) break;
    on_piece(*piece);
  }
  if (framer_.failed()) lose(violation("impossible message length"));
}

void Conversation::lose(const protocol::Error& error) {
  if (lost()) return;
  mode_ = Mode::lost;
  if (listener_ != nullptr) listener_->on_lost(error);
}

void Conversation::tell(const Owed& owed, const Piece& piece) {
  const bool told = owed.route < Route::quiet || (owed.route == Route::quiet && piece.type == 'E');
  if (told && !lost() && listener_ != nullptr) listener_->on_reply(owed, piece);
}

void Conversation::on_piece(const Piece& piece) {
  if (piece.type == 'N' || piece.type == 'S' || piece.type == 'A') return on_unasked(piece);
  if (piece.type == 'E' && piece.first) {
    answer_.error = protocol::Error::decode(piece.body());
    answer_.outcome = Answer::Outcome::failed;
    if (answer_.error.is_fatal() || owed_.empty()) return lose(answer_.error);
    if (copy_sync_ == CopySync::swallowed) copy_sync_ = CopySync::in_doubt;
    if (copying_in()) mode_ = Mode::normal;
    // A function has deallocated behind pgfan's back.
    if (answer_.error.sqlstate() == "26000" &&
        answer_.error.message().find(kOwnPrefix) != std::string_view::npos) {
      forget_statements();
    }
  }
  const Fit fits = owed_.empty() ? Fit::wrong : fit(owed_.front().request, piece.type);
  if (fits == Fit::wrong && piece.type != 'E') {
    if (piece.type != 'Z' || !may_owe_ready()) {
      return lose(violation(fmt::format("unexpected message of type {}", int{piece.type})));
    }
    if (skipping()) mode_ = Mode::normal;
    if (owed_.empty()) tail_ = Tail::sync;
    status_ = protocol::Reader(piece.body()).byte();
    return tell({'S'}, piece);
  }
  collect(owed_.front(), piece);
  tell(owed_.front(), piece);
  if (!piece.last || lost()) return;
  if (fits == Fit::end) finish_front();
  if (fits == Fit::wrong) fail_front();
}

void Conversation::on_unasked(const Piece& piece) {
  if (piece.type == 'S' && piece.whole()) {
    constexpr size_t kMostParameters = 256;
    const auto status = protocol::ParameterStatus::decode(piece.body());
    if (!status || reported_.size() > kMostParameters) return lose(violation("bad parameter"));
    reported_[std::string(status->name)] = status->value;
    digest_ = digest_of(reported_);
    // pgfan's own statements change no other, so the server's reload has.
    if (status->name != "application_name") return tell({}, piece);
  }
  if (owed_.empty() || piece.type == 'A') return tell({}, piece);
  const Owed& owed = owed_.front();
  if (piece.type == 'N' && piece.whole() && owed.then && owed.route == Route::hidden &&
      protocol::Error::decode(piece.body()).get('V') == "WARNING") {
    answer_.warning = piece.bytes;
  }
  tell(owed, piece);
}

void Conversation::collect(Owed& owed, const Piece& piece) {
  if (piece.type == 'D' && owed.then && owed.route >= Route::quiet) return collect_rows(piece);
  if (!piece.first) return;
  switch (piece.type) {
    case 'Z':
      status_ = protocol::Reader(piece.body()).byte();
      if (piece.body().size() != 1 || (status_ != 'I' && status_ != 'T' && status_ != 'E')) {
        lose(violation("bad transaction status"));
      }
      break;
    case 'G':
      begin_copy_in();
      break;
    case 'C':
      note_copy_sync(CopySync::none);
      if (piece.body().ends_with({" ALL\0", 5}) && piece.body().starts_with('D')) {
        forget_statements();
      }
      break;
    case '2':
    case '3':
      if (owed.route == Route::hidden) copy_sync_ = CopySync::none;
      break;
    case 'V':
      if (protocol::Reader value(piece.body()); owed.then)
        answer_.rows.push_back({std::string(value.bytes(value.u32()))});
      break;
    case 't':
      if (owed.then) answer_.parameters = piece.body();
      break;
    case 'T':
      if (owed.then && owed.request == 'D') answer_.columns = piece.body();
      break;
    default:
      break;
  }
}

void Conversation::collect_rows(const Piece& piece) {
  if (!piece.whole() && row_.size() <= kLongestRow) row_.append(piece.bytes);
  if (!piece.last) return;
  const std::string_view rows = piece.whole() ? piece.bytes : row_.view();
  if (rows.size() > kLongestRow || !protocol::decode_rows(rows, answer_.rows)) {
    answer_.outcome = Answer::Outcome::failed;
    answer_.error = protocol::Error::statement("54000", "a row is too long for pgfan to read");
  }
  row_.clear();
}

// Without a reply in between, the ReadyForQuery of a Sync in doubt would pass for the end of a
// Query.
void Conversation::fence_off_copy() {
  if (!synced() || copying_in()) return;
  const auto last = std::find_if(owed_.rbegin(), owed_.rend(),
                                 [](const Owed& owed) { return owed.request != 'S'; });
  if (copy_sync_ != CopySync::none || (last != owed_.rend() && ends_copy(last->request))) {
    close({Target::kPortal, kOwnPrefix}, Route::hidden);
  }
}

void Conversation::note_copy_sync(CopySync news) {
  if (copy_sync_ != CopySync::in_doubt) copy_sync_ = news;
}

void Conversation::begin_copy_in() {
  const auto after = std::next(owed_.begin());
  const auto end = std::find_if(after, owed_.end(), [](auto& owed) { return owed.request != 'S'; });
  const bool swallows = end != after;
  note_copy_sync(swallows ? CopySync::swallowed : CopySync::none);
  if (end == owed_.end()) mode_ = Mode::copying_in;
  const bool marked = end != owed_.end() && ends_copy(end->request);
  // Erasing inside a deque would move the front, which the caller still holds.
  std::deque<Owed> later(std::make_move_iterator(marked ? std::next(end) : end),
                         std::make_move_iterator(owed_.end()));
  if (swallows && later.empty() && owed_.front().request != 'Q') tail_ = Tail::request;
  owed_.resize(1);
  std::ranges::move(later, std::back_inserter(owed_));
}

void Conversation::finish_front() {
  Then then = std::move(owed_.front().then);
  do {
    owed_.pop_front();
  } while (!owed_.empty() && ends_copy(owed_.front().request));
  if (!then && answer_.ok()) return;
  Answer answer = std::exchange(answer_, {});
  if (then) then(answer);
}

void Conversation::fail_front() {
  std::vector<Then> unanswered;
  do {
    unanswered.push_back(std::move(owed_.front().then));
    owed_.pop_front();
  } while (!owed_.empty() && owed_.front().request != 'S');
  if (owed_.empty()) {
    mode_ = Mode::skipping;
    tail_ = Tail::flush_after_request;
  }
  Answer answer = std::exchange(answer_, {});
  for (size_t index = unanswered.size(); index-- > 0;) {
    answer.outcome = index == 0 ? Answer::Outcome::failed : Answer::Outcome::skipped;
    if (unanswered[index]) unanswered[index](answer);
  }
}

}  // namespace pgfan::pool
