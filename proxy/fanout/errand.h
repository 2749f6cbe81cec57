#pragma once

#include "proxy/fanout/spool.h"
#include "proxy/relay/relay.h"

namespace pgfan::fanout {

// One autocommit statement that runs, and commits, on a helper of its own. Once sent it is never
// sent again.
class Errand final : private pool::Conversation::Listener {
 public:
  enum class Stage : uint8_t {
    preparing,
    running,
    finished,
    // The helper was no good, and has not been sent the statement.
    declined,
  };

  // `request` stays in the inbox, and both it and `reading` outlive the errand.
  Errand(relay::Context& context, relay::Relay& relay, const relay::Request& request,
         const relay::Reading& reading, pool::Backend& backend, size_t memory);
  Errand(const Errand&) = delete;
  Errand& operator=(const Errand&) = delete;
  ~Errand();

  void advance();
  // Gives the client what has come. True once it has all.
  bool deliver();
  void cancel();

  [[nodiscard]] Stage stage() const { return stage_; }
  [[nodiscard]] Time started() const { return started_; }
  [[nodiscard]] Time finished() const { return finished_; }

 private:
  void on_reply(const pool::Owed& owed, const protocol::Piece& piece) override;
  void on_lost(const protocol::Error& error) override;
  void send();
  void publish();
  void give_back();

  relay::Context& context_;
  relay::Relay& relay_;
  const relay::Request& request_;
  pool::Backend* backend_;
  Spool output_;
  Time started_;
  Time finished_;
  Stage stage_ = Stage::preparing;
  bool mid_message_ = false;
  bool parsed_ = false;
  bool cancelled_ = false;
};

}  // namespace pgfan::fanout
