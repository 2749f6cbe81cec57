#pragma once

#include <memory>

#include "pool/backend.h"
#include "proxy/relay/context.h"

namespace pgfan::relay {

class Relay;

// The way from home to the client: passes on the replies, mended where pgfan changed the request,
// and tells the relay's records what they show.
class Replies final : private pool::Conversation::Listener {
 public:
  // A Query of one statement is no implicit transaction block, so this goes in front of the rest of
  // a split one.
  static constexpr std::string_view kFiller = "select;";

  Replies(Context& context, Relay& relay) : context_(context), relay_(relay) {}

  void listen_to(pool::Conversation& home) { home.set_listener(this); }
  void expect_filler() { split_ = Split::in_filler; }
  // Whether a statement of a split Query has failed in its execution since the last call.
  bool take_failed_piece() { return std::exchange(split_, Split::none) == Split::piece_failed; }
  // Counts the errors that a cancel or a timeout has caused.
  [[nodiscard]] uint32_t cancellations() const { return cancellations_; }
  // Why home was lost.
  [[nodiscard]] const protocol::Error* loss() const { return loss_.get(); }

 private:
  // Where the replies to a split Query stand.
  enum class Split : uint8_t { none, in_filler, piece_failed };

  void on_reply(const pool::Owed& owed, const protocol::Piece& piece) override;
  void on_lost(const protocol::Error& error) override;
  bool is_hidden(const pool::Owed& owed, char type);
  void on_command_complete(std::string_view tag);
  void on_ready(char status);
  void on_error(const pool::Owed& owed, const protocol::Piece& piece);
  void pass_on_mended(const pool::Owed& owed, const protocol::Piece& piece);

  Context& context_;
  Relay& relay_;
  std::unique_ptr<protocol::Error> loss_;
  uint32_t cancellations_ = 0;
  Split split_ = Split::none;
};

}  // namespace pgfan::relay
