#pragma once

#include <compare>
#include <map>
#include <optional>

#include "protocol/framer.h"
#include "proxy/relay/statement.h"

namespace pgfan::relay {

// A place in all that a client has sent: a message, and a statement within it if it is a Query.
struct Position {
  uint64_t offset = 0;
  size_t piece = 0;

  auto operator<=>(const Position&) const = default;
};

// A run of CopyData counts as one.
struct Message {
  // Of a type or length that the protocol does not have.
  static constexpr char kGarbage = 0;

  char type = kGarbage;
  // Header included. Of a large message, as much as has come. Valid until the inbox changes.
  std::string_view bytes = {};
  size_t size = 0;

  [[nodiscard]] bool whole() const { return bytes.size() == size; }
  [[nodiscard]] std::string_view body() const { return bytes.substr(protocol::kHeaderSize); }
};

// What a client has sent and home has not yet been given. Whatever else is tried with a statement,
// it stays here until home has had its part, so that the plain relay can always take over.
class Inbox {
 public:
  // A longer message is passed on as it comes, and its SQL is not read.
  static constexpr size_t kWholeLimit = size_t{4} << 20U;
  // Beyond this the client's socket is not read, unless the first message needs more.
  static constexpr size_t kEnough = size_t{512} << 10U;

  void append(std::string_view bytes);
  [[nodiscard]] bool wants_more() const {
    return bytes_.size() < kEnough || (tail_ == 0 && !front());
  }
  [[nodiscard]] bool empty() const { return bytes_.empty() && tail_ == 0; }
  [[nodiscard]] Position position() const { return position_; }
  [[nodiscard]] uint64_t end() const { return position_.offset + bytes_.size(); }

  // Nothing if too little of it has come. `offset` is the start of a message.
  [[nodiscard]] std::optional<Message> at(uint64_t offset) const;
  [[nodiscard]] std::optional<Message> front() const { return at(position_.offset); }
  // The offset behind so many Syncs and Queries, or else behind the last message that asks for
  // work.
  [[nodiscard]] uint64_t end_of_segments(int count) const;
  void pop(const Message& message);
  // The same, and what has yet to come of it will be thrown away.
  void discard(const Message& message);

  // The front is the remainder of a large message.
  [[nodiscard]] bool in_tail() const { return tail_ > 0; }
  [[nodiscard]] std::string_view tail() const { return bytes_.view().substr(0, tail_); }
  void pop_tail();

  // Part of the Query at the front has gone to home as separate statements.
  [[nodiscard]] bool split() const { return split_; }
  void split_at(size_t piece) {
    split_ = true;
    position_.piece = piece;
  }
  // Keep the reading of the Query or Parse at `offset` until that is popped.
  ScriptPtr& script_at(uint64_t offset) { return readings_[offset].script; }
  StatementPtr& statement_at(uint64_t offset) { return readings_[offset].statement; }
  // Saves memory during a wait.
  void forget_readings() { readings_.clear(); }

 private:
  struct Reading {
    ScriptPtr script;
    StatementPtr statement;
  };

  protocol::Buffer bytes_;
  std::map<uint64_t, Reading> readings_;
  Position position_;
  size_t tail_ = 0;
  size_t unwanted_ = 0;
  bool split_ = false;
};

}  // namespace pgfan::relay
