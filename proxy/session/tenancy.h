#pragma once

#include <memory>
#include <optional>

#include "proxy/relay/inquiry.h"
#include "proxy/relay/relay.h"

namespace pgfan::session {

// Transaction pooling for one client: makes each new home look like the client's session, and finds
// out afterwards whether the home can be let go.
class Tenancy {
 public:
  enum class Stage : uint8_t {
    homeless,
    dressing,
    // The relay has the home.
    lent,
    // For the verdicts of what the transaction ran.
    inquiring,
    // Home, for what it now holds.
    asking,
  };

  Tenancy(relay::Context& context, relay::Relay& relay) : context_(context), relay_(relay) {}
  Tenancy(const Tenancy&) = delete;
  Tenancy& operator=(const Tenancy&) = delete;
  ~Tenancy();

  void move_in(pool::Backend& home);
  // Home is idle, and the client has used it since the last call.
  void settle();
  // False while it waits; the client's messages must then wait too.
  bool advance();

  [[nodiscard]] Stage stage() const { return stage_; }
  [[nodiscard]] std::optional<metrics::PinReason> pin() const { return pin_; }
  // Several new backends in a row would not take the client's settings.
  [[nodiscard]] bool is_stranded() const { return refusals_ >= kMostRefusals; }

 private:
  static constexpr int kMostRefusals = 3;
  // Whether the candidate has taken the client's settings. One that has served others may refuse
  // what a new one would take.
  enum class Fit : uint8_t { fits, used_one_refuses, new_one_refuses };

  void rename(pool::Backend& home);
  bool finish_dressing();
  void weigh_marks();
  void ask();
  void set_pin(std::optional<metrics::PinReason> pin);
  void move_out();

  relay::Context& context_;
  relay::Relay& relay_;
  // The home, until it has been dressed.
  pool::Backend* candidate_ = nullptr;
  std::unique_ptr<relay::Inquiry> inquiry_;
  // Null while the client has changed none.
  std::unique_ptr<const relay::Settings> settings_;
  std::string fingerprint_;
  uint64_t sequence_loan_ = 0;
  std::optional<metrics::PinReason> pin_;
  // What home showed when it was last asked.
  std::optional<metrics::PinReason> found_pin_;
  // A pin that home cannot be asked about, and that only DISCARD ALL ends.
  std::optional<metrics::PinReason> lasting_pin_;
  Stage stage_ = Stage::homeless;
  uint8_t refusals_ = 0;
  Fit fit_ = Fit::fits;
};

}  // namespace pgfan::session
