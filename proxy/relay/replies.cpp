#include "proxy/relay/replies.h"

#include <absl/strings/numbers.h>

#include "proxy/relay/relay.h"

namespace pgfan::relay {

using pool::Route;
using protocol::Piece;

void Replies::on_lost(const protocol::Error& error) {
  loss_ = std::make_unique<protocol::Error>(error);
}

void Replies::on_reply(const pool::Owed& owed, const Piece& piece) {
  if (owed.route != Route::shown && is_hidden(owed, piece.type)) return;
  switch (piece.whole() ? piece.type : 'D') {
    case 'C':
      on_command_complete(protocol::Reader(piece.body()).cstring());
      break;
    case 'Z':
      on_ready(relay_.conversation().status());
      break;
    case 'S':
      return relay_.reported.pass_on(*protocol::ParameterStatus::decode(piece.body()),
                                     *relay_.home(), relay_.outbox.buffer());
    case 'E':
      on_error(owed, piece);
      [[fallthrough]];
    case 'N':
      if (owed.shift != 0 || owed.tag != 0) return pass_on_mended(owed, piece);
      break;
    default:
      break;
  }
  relay_.outbox.from_home(piece.bytes, piece.last);
}

bool Replies::is_hidden(const pool::Owed& owed, char type) {
  if (owed.route == Route::piece) return type == '1' || type == '2' || type == 'n';
  if (owed.route != Route::rest || split_ != Split::in_filler) return false;
  if (type == 'C' || type == 'E') split_ = Split::none;
  return type == 'T' || type == 'D' || type == 'C';
}

void Replies::on_command_complete(std::string_view tag) {
  relay_.footprint.publish();
  if (tag.starts_with("SELECT")) return;
  if (relay_.transaction.on_command_complete(tag)) relay_.state.on_transaction_end(false);
  if (tag == "COMMIT PREPARED") context_.database.publish(nullptr, context_.host.now());
  if (tag == "DISCARD ALL") relay_.footprint.note_discard();
  relay_.prepared.aliases.on_command_complete(tag);
}

void Replies::on_ready(char status) {
  relay_.footprint.publish();
  relay_.transaction.on_ready(status);
  if (status != 'I') return;
  relay_.state.on_transaction_end(false);
  context_.database.transactions.fetch_add(1, std::memory_order_relaxed);
}

void Replies::on_error(const pool::Owed& owed, const Piece& piece) {
  if (protocol::Error::decode(piece.body()).sqlstate() == "57014") ++cancellations_;
  relay_.stopwatch.spoil();
  if (owed.route == Route::quiet) relay_.prepared.restorer.announce_parameters();
  if (owed.route == Route::piece && owed.request == 'E') split_ = Split::piece_failed;
}

void Replies::pass_on_mended(const pool::Owed& owed, const Piece& piece) {
  auto error = protocol::Error::decode(piece.body());
  int position = 0;
  if (absl::SimpleAtoi(std::string(error.get('P')), &position)) {
    error.set('P', std::to_string(position + owed.shift));
  }
  if (piece.type == 'E' && owed.tag != 0) relay_.prepared.named.translate(owed.tag, error);
  error.encode(relay_.outbox.buffer(), piece.type);
}

}  // namespace pgfan::relay
