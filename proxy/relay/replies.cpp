#include <absl/strings/numbers.h>

#include "proxy/relay/relay.h"

// From home to the client.
namespace pgfan::relay {

using pool::Route;
using protocol::Piece;
using Block = Transaction::Block;

void Relay::on_lost(const protocol::Error& error) {
  loss_ = std::make_unique<protocol::Error>(error);
}

void Relay::on_reply(const pool::Owed& owed, const Piece& piece) {
  if (owed.route != Route::shown && is_hidden(owed, piece)) return;
  switch (piece.whole() ? piece.type : 'D') {
    case 'C':
      on_command_complete(protocol::Reader(piece.body()).cstring());
      break;
    case 'Z':
      on_ready(conversation().status());
      break;
    case 'S':
      return on_parameter(piece);
    case 'E':
    case 'N':
      return on_error(owed, piece);
    default:
      break;
  }
  outbox.from_home(piece.bytes, piece.last);
}

bool Relay::is_hidden(const pool::Owed& owed, const Piece& piece) {
  const char type = piece.type;
  if (owed.route == Route::piece) return type == '1' || type == '2' || type == 'n';
  if (owed.route != Route::rest || !hiding_filler_) return false;
  hiding_filler_ = type != 'C' && type != 'E';
  return type == 'T' || type == 'D' || type == 'C';
}

void Relay::on_command_complete(std::string_view tag) {
  footprint.publish();
  if (tag.starts_with("SELECT")) return;
  if (tag.starts_with("INSERT") || tag.starts_with("UPDATE") || tag.starts_with("DELETE")) {
    // One that changed no row has written nothing.
    transaction_.wrote = transaction_.wrote || !tag.ends_with(" 0");
  } else if (tag == "BEGIN" || tag == "START TRANSACTION") {
    transaction_.block = Block::open;
  } else if (tag == "SAVEPOINT") {
    transaction_.has_savepoint = true;
  } else if (tag == "COMMIT" || tag == "ROLLBACK" || tag == "PREPARE TRANSACTION") {
    // ROLLBACK TO has the same tag as ROLLBACK.
    transaction_ = {.block = Block::unsure,
                    .has_savepoint = transaction_.has_savepoint && tag == "ROLLBACK"};
    state.on_transaction_end(false);
  } else if (tag == "COMMIT PREPARED") {
    WriteSet unknown;
    unknown.add_everything();
    context_.database.writes.publish(unknown);
    context_.database.shapes.note_ddl(context_.host.now());
  } else {
    discarded_ = discarded_ || tag == "DISCARD ALL";
    prepared.on_command_complete(tag);
  }
}

void Relay::on_ready(char status) {
  footprint.publish();
  if (status != 'I') {
    transaction_.block = status == 'T' ? Block::open : Block::failed;
    return;
  }
  transaction_ = {};
  state.on_transaction_end(false);
  context_.database.transactions.fetch_add(1, std::memory_order_relaxed);
}

void Relay::take_dialect(std::string_view name, std::string_view value) {
  if (name == "client_encoding") statements.dialect.utf8 = value == "UTF8" && server_utf8_;
  if (name == "standard_conforming_strings") statements.dialect.standard_strings = value == "on";
}

void Relay::greet(const protocol::Parameters& parameters) {
  const auto encoding = parameters.find("server_encoding");
  server_utf8_ = encoding != parameters.end() && encoding->second == "UTF8";
  for (const auto& [name, value] : parameters) take_dialect(name, value);
}

void Relay::on_parameter(const Piece& piece) {
  auto status = *protocol::ParameterStatus::decode(piece.body());
  take_dialect(status.name, status.value);
  if (status.name == "application_name") {
    home_->application_name = status.value;
    // RESET has gone back to the name of the client for which the backend was opened.
    if (status.value == home_->login_name) status.value = login_name_;
    if (std::exchange(application_name_, status.value) == status.value) return;
  }
  status.encode(outbox.buffer());
}

void Relay::on_error(const pool::Owed& owed, const Piece& piece) {
  if (piece.type == 'E') {
    stopwatch_.spoil();
    if (owed.route == Route::quiet) prepared.announce_parameters();
    piece_failed_ = owed.route == Route::piece && owed.request == 'E';
  }
  const bool names_shared = piece.type == 'E' && owed.tag != 0;
  if (owed.shift == 0 && !names_shared) return outbox.from_home(piece.bytes, true);
  auto error = protocol::Error::decode(piece.body());
  int position = 0;
  if (absl::SimpleAtoi(std::string(error.get('P')), &position)) {
    error.set('P', std::to_string(position + owed.shift));
  }
  if (names_shared) prepared.translate(owed.tag, error);
  error.encode(outbox.buffer(), piece.type);
}

}  // namespace pgfan::relay
