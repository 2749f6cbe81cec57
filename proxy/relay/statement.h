#pragma once

#include <absl/container/inlined_vector.h>
#include <absl/strings/ascii.h>

#include <algorithm>
#include <memory>
#include <string>

#include "pool/statement_cache.h"
#include "proxy/relay/shape.h"
#include "proxy/sql/scan.h"

namespace pgfan::relay {

// One SQL statement of a client: the subject of a Parse, or part of a Query.
struct Statement {
  std::string text;
  // As in Parse. Once described, the types that the server settled on.
  std::string types{protocol::Parse::kNoTypes};
  // Null if the text could not be read, and so may do anything.
  ShapePtr shape;
  sql::Lead lead = sql::Lead::other;
  sql::Marks marks;
  sql::Dialect dialect;
  std::string prepared_name;
  // Its Parse names a type that is not built in, or whose input looks up names. No verdict has seen
  // that.
  bool declares_unjudged_type = false;

  // Its Parse was too long to keep, or malformed, so only the backend that got it has it.
  bool text_unknown = false;
  // The server turned out to read it in another dialect than pgfan did, so its shape may be wrong.
  bool misread = false;

  // The verdict of its shape when home last looked up its names.
  std::weak_ptr<const sql::Verdict> parsed_under;
  // As protocol::result_type gives it, once the server has described the statement.
  std::optional<std::string> result_type;
  // Where backends file it. Unset if it lives on home under the client's own name for it.
  std::optional<pool::StatementKey> key;
  // Tells it from the client's other statements with that key. Never zero once there is one.
  uint32_t serial = 0;
  Time parsed_at;

  // From the answer to a Describe of the statement.
  void take_description(const pool::Answer& answer) {
    types = answer.parameters;
    result_type = protocol::result_type(answer.columns);
  }
  [[nodiscard]] bool is_plannable() const {
    return lead == sql::Lead::query || lead == sql::Lead::modify;
  }
  [[nodiscard]] bool depends_on_dialect() const {
    return std::ranges::any_of(
        text, [](char byte) { return !absl::ascii_isascii(byte) || byte == '\\'; });
  }
  // BEGIN, COMMIT and their kin need no verdict.
  [[nodiscard]] bool controls_transaction() const {
    return lead == sql::Lead::begin || lead == sql::Lead::transaction_end;
  }
};

using StatementPtr = std::shared_ptr<Statement>;

// The statements of one Query message.
struct Script {
  enum class Grammar : uint8_t { unchecked, checking, sound, doubtful };
  struct Piece {
    StatementPtr statement;
    // Where it begins in the Query's text, in bytes and in characters.
    size_t offset = 0;
    int32_t position = 0;
  };

  // Empty for a Query with no statement; one without a shape for a Query that could not be read.
  absl::InlinedVector<Piece, 1> pieces;
  sql::Dialect dialect;
  Grammar grammar = Grammar::unchecked;
};

using ScriptPtr = std::shared_ptr<Script>;

}  // namespace pgfan::relay
