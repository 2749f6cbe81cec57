#pragma once

#include <memory>

#include "proxy/fanout/episode.h"
#include "proxy/fanout/planner.h"
#include "proxy/fanout/read_ahead.h"
#include "proxy/relay/refusal.h"
#include "proxy/session/tenancy.h"

namespace pgfan::session {

// One logged-in client, from the bytes it sends to the bytes it gets. It touches no socket and no
// clock. The host reports an event, calls advance(), and writes what has been queued.
class Session {
 public:
  // `out` is the way to the client; `greeting` is what it was told at login.
  Session(relay::Context& context, protocol::Buffer& out, const protocol::Parameters& startup,
          const protocol::Parameters& greeting);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  void on_bytes(std::string_view bytes) { relay_.inbox.append(bytes); }
  void on_end_of_input();
  // Nobody reads any more. The session may still go on for a moment, to hand home the rest of
  // what a direct connection would have carried out.
  void on_broken();
  void on_cancel();
  // The two answers to Host::borrow_home. In session mode the home comes unasked, at the start.
  void on_home(pool::Backend& home);
  void on_no_home(const protocol::Error& error);
  // Ends the session when it is next between transactions.
  void drain() { draining_ = true; }
  // Needed before the config turns read-ahead on. Only the first call counts.
  void set_predictor(std::shared_ptr<fanout::Predictor> predictor);

  void advance();

  [[nodiscard]] bool wants_bytes() const { return relay_.inbox.wants_more(); }
  // It holds no backend, and will queue nothing more.
  [[nodiscard]] bool ended() const { return stage_ == Stage::ended; }
  [[nodiscard]] bool in_episode() const { return episode_ != nullptr; }
  [[nodiscard]] const pool::Backend* home() const { return relay_.home(); }
  [[nodiscard]] std::optional<metrics::PinReason> pin() const { return tenancy_.pin(); }
  [[nodiscard]] const std::string& application_name() const {
    return relay_.reported.application_name();
  }

 private:
  enum class Input : uint8_t { open, ended, broken };
  enum class Stage : uint8_t { serving, waiting_for_home, ended };

  // One that may have met no statement. The next that had come by then is refused, unless home
  // shows that the cancel hit something after all.
  struct Cancel {
    uint64_t before = 0;
    uint32_t cancellations = 0;
  };

  bool step();
  [[nodiscard]] bool is_over() const;
  bool must_pause();
  bool release_home();
  bool on_nothing_to_do();
  bool serve_without_home(const relay::Message& message);
  bool cancel_home();
  bool serve_cancel(const relay::Message& message);
  bool serve(const relay::Message& message);
  bool carry_out(const relay::Request& first, const fanout::Plan& plan);
  bool leave(const protocol::Error* error);
  void end(const protocol::Error* error, pool::Return how);

  relay::Context& context_;
  relay::Relay relay_;
  relay::StandIn stand_in_;
  fanout::Planner planner_;
  Tenancy tenancy_;
  std::unique_ptr<fanout::ReadAhead> read_ahead_;
  std::unique_ptr<fanout::Episode> episode_;
  // Where the inbox stood when home was borrowed, or last found to be pinned.
  relay::Position settled_at_;
  Time lent_at_;
  Cancel cancel_;
  // Once the client has gone: the end of what a direct connection would still carry out.
  uint64_t runs_until_ = 0;
  Stage stage_ = Stage::serving;
  Input input_ = Input::open;
  bool draining_ = false;
};

}  // namespace pgfan::session
