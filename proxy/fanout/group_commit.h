#pragma once

#include "proxy/fanout/episode.h"
#include "proxy/fanout/planner.h"
#include "proxy/fanout/spool.h"

namespace pgfan::fanout {

// Runs autocommit writes on home without waiting for the disk, and holds their replies until one
// later commit, made with the client's own synchronous_commit, has made them all durable.
class GroupCommit final : public Episode {
 public:
  // A group takes no more writes after this long, or once this much is held.
  static constexpr Duration kLongest = std::chrono::milliseconds(50);
  static constexpr size_t kMostHeld = size_t{1} << 20U;
  // If home is still busy then, a helper's commit frees the replies held so far. Nor do the writes
  // wait longer for that helper.
  static constexpr Duration kLongestHold = std::chrono::milliseconds(100);

  // Home must be idle.
  GroupCommit(relay::Context& context, relay::Relay& relay, Planner& planner);
  ~GroupCommit() override;

  bool advance() override;
  bool cancel() override;

 private:
  enum class Stage : uint8_t { staffing, opening, writing, closing, releasing };

  bool has_helper();
  bool open();
  bool write_more();
  void close();
  void commit_on_helper();
  void release();
  void give_up();

  relay::Context& context_;
  relay::Relay& relay_;
  Planner& planner_;
  Stage stage_ = Stage::staffing;
  // The client's synchronous_commit. Empty if it was left alone.
  std::string setting_;
  // From the closing commit. It goes ahead of the replies that it concerns.
  std::string warning_;
  protocol::Buffer arriving_;
  Spool held_{kMostHeld};
  // How much of the front of held_ is durable.
  size_t durable_ = 0;
  size_t released_ = 0;
  relay::Position unfinished_;
  pool::Backend* helper_ = nullptr;
  Time began_;
  Time held_since_;
  // Doubles each time home has kept up, so that slow writes are not grouped for long.
  int window_ = 16;
  int writes_ = 0;
  int attempts_ = 0;
  bool stopped_ = false;
};

}  // namespace pgfan::fanout
