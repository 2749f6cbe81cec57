#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "proxy/relay/inquiry.h"
#include "proxy/relay/reader.h"

namespace pgfan::fanout {

// What must be learnt before a plan can be trusted.
struct Wanted {
  void add(const relay::ShapePtr& shape);

  std::vector<relay::ShapePtr> shapes;
  // The first request of each Query whose grammar is still open.
  std::vector<relay::Request> queries;
};

// Fetches verdicts on a helper and checks grammar, for one client's plans.
class Research {
 public:
  // How long a statement waits for either before it just runs.
  static constexpr Duration kPatience = std::chrono::seconds(2);

  Research(relay::Context& context, const relay::Inbox& inbox) : context_(context), inbox_(inbox) {}

  // Call after each event.
  void advance();
  // Does nothing while another inquiry is under way.
  void inquire(const std::vector<relay::ShapePtr>& shapes);
  [[nodiscard]] bool inquiring() const { return inquiry_ != nullptr; }
  // Sends for what is wanted, once for each place in the inbox. True while it is worth waiting for.
  bool await(const Wanted& wanted, relay::Position place);
  // Changes whenever something has been learnt.
  [[nodiscard]] uint32_t news() const { return news_; }

 private:
  void check_grammar(const relay::Request& query);

  relay::Context& context_;
  const relay::Inbox& inbox_;
  std::unique_ptr<relay::Inquiry> inquiry_;
  std::optional<relay::Position> place_;
  Time waiting_since_;
  uint32_t news_ = 0;
  bool inquired_for_place_ = false;
};

}  // namespace pgfan::fanout
