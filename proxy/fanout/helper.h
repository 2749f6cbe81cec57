#pragma once

#include <functional>
#include <string>
#include <vector>

#include "proxy/fanout/slot.h"

namespace pgfan::fanout {

// A verdict that must be shown to hold before a statement runs.
struct Guard {
  relay::StatementPtr statement;
  relay::VerdictPtr verdict;
};

// Unless it is there already, or the verdict needs none.
void add_guard(std::vector<Guard>& guards, const Slot& slot);

// A backend lent to a wave. It keeps one read-only transaction open under home's settings, and runs
// one read at a time in it.
class Helper final : private pool::Conversation::Listener {
 public:
  enum class State : uint8_t { preparing, ready, busy, broken };
  // What its transaction sees.
  enum class View : uint8_t { read_committed, home_snapshot, own_snapshot };

  // How long one check of a verdict serves for further statements of that shape.
  static constexpr Duration kGuardLife = std::chrono::milliseconds(20);

  struct Start {
    View view = View::read_committed;
    // Begins a new transaction first, which lets go of the locks that the helper holds.
    bool anew = false;
    bool substitute_clock = false;
    std::vector<Guard> guards = {};
  };

  Helper(relay::Context& context, pool::Backend& backend, const relay::Reading& reading, int lane);
  Helper(const Helper&) = delete;
  Helper& operator=(const Helper&) = delete;
  // Gives the backend back, stopping whatever it runs.
  ~Helper();

  // Adds what this helper must do before the slot: check its verdict, or begin anew.
  [[nodiscard]] Start adapt(Start start, const Slot& slot) const;
  void run(Slot& slot, const Start& start);
  // From here on the slot's replies go straight to the client.
  void stream_to(relay::Outbox& outbox) { outbox_ = &outbox; }
  void cancel();
  void ask_if_blocked(uint32_t pid, std::function<void(bool)> answer);
  void set_paused(bool paused) { backend_.paused = paused; }

  [[nodiscard]] State state() const { return state_; }
  [[nodiscard]] int lane() const { return lane_; }
  [[nodiscard]] uint32_t pid() const { return backend_.pid; }
  [[nodiscard]] bool paused() const { return backend_.paused; }
  // The slot that it is running, or failed on.
  [[nodiscard]] Slot* slot() const { return slot_; }
  // The statement whose verdict it found to be out of date, if any.
  [[nodiscard]] const relay::StatementPtr& stale() const { return stale_; }

 private:
  void on_reply(const pool::Owed& owed, const protocol::Piece& piece) override;
  void on_lost(const protocol::Error& error) override;
  void force_generic_plans(bool force);
  void set_lock_timeout(std::string_view value);
  [[nodiscard]] std::string late_lock_timeout(const Slot& slot) const;
  void restart(View view);
  void prepare(const Slot& slot, const Start& start);
  void check(const std::vector<Guard>& guards);
  void fail(const protocol::Error& error);
  void finish();

  relay::Context& context_;
  pool::Backend& backend_;
  const relay::Reading& reading_;
  protocol::Command settings_;
  Slot* slot_ = nullptr;
  relay::Outbox* outbox_ = nullptr;
  relay::StatementPtr stale_;
  // The client's transaction that its own stands for.
  std::shared_ptr<const Span> span_;
  std::string lock_timeout_;
  const int lane_;
  State state_ = State::preparing;
  View view_ = View::read_committed;
  bool generic_plans_ = false;
  pool::Return return_ = pool::Return::as_is;
};

}  // namespace pgfan::fanout
