#pragma once

#include <list>
#include <optional>
#include <random>

#include "proxy/session/session.h"
#include "tests/simulation/server.h"

namespace pgfan::simulation {

// One real session between a client and model backends, with a seed deciding the order of all
// events: who runs, how much is delivered, when time passes, which helper dies or never comes.
class World final : private relay::Host {
 public:
  struct Options {
    int cap = 4;
    size_t budget = 2000;
    bool kills_helpers = false;
    // The client cancels now and then, always too late for the server.
    bool cancels = false;
  };

  World(uint32_t seed, Options options, metrics::Metrics& metrics);
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  ~World() = default;

  // Sends `input` in random pieces, and returns all replies once nothing more can happen.
  std::string run(std::string_view input);

  Data data;
  int most_reading = 0;
  int kills = 0;
  [[nodiscard]] size_t lent() const { return links_.size(); }

 private:
  struct Link {
    explicit Link(Data& data) : server(data) {
      backend.server = "model";
      backend.pid = 1;
    }

    protocol::Buffer to_server;
    pool::Backend backend{to_server, {}};
    Server server;
  };

  [[nodiscard]] Time now() const override { return now_; }
  void wake_at(Time time) override { wake_at_ = std::min(wake_at_, time); }
  pool::Backend* borrow_home(const relay::ShapePtr& /*first*/) override { return nullptr; }
  void stop_waiting() override {}
  bool homes_wanted() override { return false; }
  [[nodiscard]] int fanning_clients() const override { return 1; }
  void set_slow(bool /*slow*/) override {}
  pool::Backend* borrow_helper(int wanted) override;
  [[nodiscard]] bool helpers_coming() const override { return false; }
  int helper_share() override { return chance(20) ? 1 : 16; }
  void give_back(pool::Backend& backend, pool::Return how) override;
  void cancel(pool::Backend& /*backend*/) override {}
  void in_background(std::function<void()> work, std::function<void()> done) override;

  bool chance(int one_in) { return random_() % one_in == 0; }
  void teach(std::string_view sql, sql::Kind kind);
  bool move(Link& link);
  void advance();

  std::mt19937 random_;
  Options options_;
  Time now_ = Time{} + std::chrono::hours(1);
  Time wake_at_ = Time::max();
  metrics::History history_;
  sql::Scanner scanner_;
  relay::Database database_{"model"};
  const std::string role_ = "app";
  relay::Context context_;
  protocol::Buffer to_client_;
  // Home first.
  std::list<Link> links_;
  std::vector<std::function<void()>> background_;
  std::optional<session::Session> session_;
};

// What one direct connection answers.
std::string run_directly(std::string_view input, Data& data);

}  // namespace pgfan::simulation
