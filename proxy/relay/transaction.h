#pragma once

#include <cstdint>
#include <string_view>

namespace pgfan::relay {

// Home's transaction, as far as its replies have shown.
struct Transaction {
  enum class Block : uint8_t {
    none,
    open,
    failed,
    // One has just ended, and AND CHAIN may have begun the next.
    unsure,
  };

  // True if the command ended a transaction, or went back to a savepoint.
  bool on_command_complete(std::string_view tag) {
    if (tag.starts_with("INSERT") || tag.starts_with("UPDATE") || tag.starts_with("DELETE")) {
      // One that changed no row has written nothing.
      wrote = wrote || !tag.ends_with(" 0");
    } else if (tag == "BEGIN" || tag == "START TRANSACTION") {
      block = Block::open;
    } else if (tag == "SAVEPOINT") {
      has_savepoint = true;
    } else if (tag == "COMMIT" || tag == "ROLLBACK" || tag == "PREPARE TRANSACTION") {
      // ROLLBACK TO has the same tag as ROLLBACK.
      *this = {.block = Block::unsure, .has_savepoint = has_savepoint && tag == "ROLLBACK"};
      return true;
    }
    return false;
  }

  void on_ready(char status) {
    if (status == 'I') {
      *this = {};
    } else {
      block = status == 'T' ? Block::open : Block::failed;
    }
  }

  [[nodiscard]] bool failed() const { return block == Block::failed; }

  Block block = Block::none;
  bool wrote = false;
  bool has_savepoint = false;
};

}  // namespace pgfan::relay
