#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "protocol/buffer.h"

namespace pgfan::simulation {

// What all backends of the model share.
struct Data {
  // Goes up with each commit. A read returns the value that it saw at Bind.
  int version = 0;
  // The numbers of the writes executed, in order.
  std::vector<int> writes;
  // What pg_blocking_pids has to say.
  bool blocked = false;
};

// A model of one PostgreSQL backend, which knows pgfan's own statements and these:
//   select NUMBER, ROWS, FAILS   gives ROWS rows of NUMBER and the version, then fails if FAILS is
//   1 insert into t select NUMBER begin, commit
class Server {
 public:
  explicit Server(Data& data) : data_(data) {}

  // Handles one message of `input`, or produces one row. False if there is nothing to do.
  bool step(protocol::Buffer& input);
  // A client's read is between Bind and its last row.
  [[nodiscard]] bool reading() const { return running_.has_value(); }

  // Flushed, and on its way.
  protocol::Buffer sent;

 private:
  struct Portal {
    std::string sql;
    int snapshot = 0;
    int next_row = 0;
  };

  void handle(char type, std::string_view body);
  void start_piece();
  void describe(const std::string& sql);
  void execute(const Portal& portal);
  void continue_read();
  void complete(std::string_view tag);
  void fail(std::string_view sqlstate);
  void ready();
  void flush();

  Data& data_;
  protocol::Buffer pending_;
  std::map<std::string, std::string> statements_;
  std::map<std::string, Portal> portals_;
  std::optional<Portal> running_;
  // Of the Query under way, last first.
  std::optional<std::vector<std::string>> pieces_;
  char status_ = 'I';
  bool skipping_ = false;
};

}  // namespace pgfan::simulation
