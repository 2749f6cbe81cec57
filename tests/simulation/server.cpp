#include "tests/simulation/server.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <sstream>

#include "protocol/error.h"
#include "protocol/framer.h"
#include "protocol/messages.h"

namespace pgfan::simulation {
namespace {

using protocol::Writer;

struct Read {
  int number = 0;
  int rows = 0;
  int fails = 0;
};

std::optional<Read> as_read(const std::string& sql) {
  std::istringstream words(sql);
  std::string verb;
  char comma = 0;
  Read read;
  words >> verb >> read.number >> comma >> read.rows >> comma >> read.fails;
  constexpr int kMostRows = 100;
  read.rows = std::min(read.rows, kMostRows);
  return words && verb == "select" ? std::optional(read) : std::nullopt;
}

bool has(const std::string& sql, std::string_view part) {
  return sql.find(part) != std::string::npos;
}

void put_row(protocol::Buffer& out, std::initializer_list<std::string> values) {
  Writer row(out, 'D');
  row.u16(values.size());
  for (const std::string& value : values) row.u32(value.size()).bytes(value);
}

}  // namespace

bool Server::step(protocol::Buffer& input) {
  if (running_ || pieces_) {
    running_ ? continue_read() : start_piece();
    return true;
  }
  if (input.size() < protocol::kHeaderSize) return false;
  const size_t size = protocol::declared_size(input.view());
  if (size == 0 || input.size() < size) return false;
  const std::string message(input.view().substr(0, size));
  input.consume(size);
  if (!skipping_ || message.front() == 'S') {
    handle(message.front(), std::string_view(message).substr(protocol::kHeaderSize));
  }
  return true;
}

void Server::handle(char type, std::string_view body) {
  protocol::Reader reader(body);
  if (type == 'Q') {
    pieces_ = absl::StrSplit(std::string(reader.cstring()), ';', absl::SkipWhitespace());
    std::ranges::reverse(*pieces_);
  } else if (type == 'P') {
    const std::string name(reader.cstring());
    statements_[name] = reader.cstring();
    if (status_ == 'E' && !has(statements_[name], "commit")) return fail("25P02");
    Writer(pending_, '1').bytes({});
  } else if (type == 'B') {
    const std::string name(reader.cstring());
    const auto statement = statements_.find(std::string(reader.cstring()));
    if (statement == statements_.end()) return fail("26000");
    portals_[name] = {statement->second, data_.version};
    Writer(pending_, '2').bytes({});
  } else if (type == 'D' && reader.byte() == 'S') {
    Writer(pending_, 't').u16(0);
    describe(statements_[std::string(reader.cstring())]);
  } else if (type == 'D' || type == 'E') {
    const auto portal = portals_.find(std::string(reader.cstring()));
    if (portal == portals_.end()) return fail("34000");
    type == 'D' ? describe(portal->second.sql) : execute(portal->second);
  } else if (type == 'C') {
    Writer(pending_, '3').bytes({});
  } else if (type == 'H') {
    flush();
  } else if (type == 'S' || type == 'F') {
    ready();
  }
}

void Server::start_piece() {
  if (pieces_->empty()) return ready();
  const Portal portal{std::move(pieces_->back()), data_.version};
  pieces_->pop_back();
  if (status_ == 'E' && !has(portal.sql, "commit")) return fail("25P02");
  if (as_read(portal.sql)) describe(portal.sql);
  execute(portal);
}

void Server::describe(const std::string& sql) {
  if (as_read(sql)) {
    Writer(pending_, 'T').u16(0);
  } else {
    Writer(pending_, 'n').bytes({});
  }
}

void Server::execute(const Portal& portal) {
  const std::string& sql = portal.sql;
  if (as_read(sql)) {
    running_ = portal;
    return;
  }
  if (has(sql, "?clock")) {
    const std::map<std::string, std::string> settings = {
        {"transaction_isolation", "read committed"},
        {"role", "none"},
        {"standard_conforming_strings", "on"},
        {"client_encoding", "UTF8"},
        {"session_authorization", "app"},
        {"statement_timeout", "0"}};
    for (const auto& [name, value] : settings) {
      put_row(pending_, {name, absl::BytesToHexString(value)});
    }
  } else if (has(sql, "bool_and")) {
    put_row(pending_, {"t"});
  } else if (has(sql, "pg_blocking_pids")) {
    put_row(pending_, {data_.blocked ? "1" : "0"});
  } else if (has(sql, "insert into t select ")) {
    data_.writes.push_back(static_cast<int>(std::strtol(&sql[sql.rfind(' ')], nullptr, 10)));
    ++data_.version;
    return complete("INSERT 0 1");
  } else if (has(sql, "begin")) {
    status_ = 'T';
    return complete("BEGIN");
  } else if (has(sql, "commit") || has(sql, "rollback")) {
    return complete(std::exchange(status_, 'I') == 'E' ? "ROLLBACK" : "COMMIT");
  }
  complete("SELECT 1");
}

void Server::continue_read() {
  constexpr size_t kSendBuffer = 512;
  const Read read = *as_read(running_->sql);
  if (running_->next_row++ < read.rows) {
    put_row(pending_, {std::to_string(read.number), std::to_string(running_->snapshot),
                       std::string(100, 'x')});
    if (pending_.size() > kSendBuffer) flush();
    return;
  }
  running_.reset();
  read.fails == 1 ? fail("22012") : complete("SELECT");
}

void Server::complete(std::string_view tag) {
  Writer(pending_, 'C').cstring(tag);
}

void Server::fail(std::string_view sqlstate) {
  protocol::Error::statement(sqlstate, "failed").encode(pending_);
  if (status_ == 'T') status_ = 'E';
  skipping_ = true;
  pieces_ ? ready() : flush();
}

void Server::ready() {
  pieces_.reset();
  skipping_ = false;
  protocol::encode_ready(pending_, status_);
  flush();
}

void Server::flush() {
  sent.append(pending_.view());
  pending_.clear();
}

}  // namespace pgfan::simulation
