#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "protocol/buffer.h"
#include "protocol/values.h"

// The messages of a logged-in connection. A decoded message borrows from the body it was given, and
// decoding yields nothing for a body that the server would call malformed.
namespace pgfan::protocol {

struct Query {
  std::string_view text;

  static std::optional<Query> decode(std::string_view body);
  void encode(Buffer& out) const;
};

struct Parse {
  static constexpr std::string_view kNoTypes{"\0\0", 2};

  std::string_view name;
  std::string_view text;
  // A count and as many oids, which is also the body of a ParameterDescription.
  std::string_view types = kNoTypes;

  static std::optional<Parse> decode(std::string_view body);
  void encode(Buffer& out) const;
};

struct Bind {
  static constexpr std::string_view kNoArguments{"\0\0\0\0\0\0", 6};

  std::string_view portal;
  std::string_view statement;
  // Formats, values and result formats, not yet checked; see Arguments.
  std::string_view arguments = kNoArguments;
  // For a message too large to hold: how many more bytes of arguments the sender will append.
  size_t to_come = 0;

  static std::optional<Bind> decode(std::string_view body);
  void encode(Buffer& out) const;
};

struct Arguments {
  // Each is a count and as many format codes.
  std::string_view formats = Parse::kNoTypes;
  std::vector<std::optional<std::string_view>> values = {};
  std::string_view result_formats = Parse::kNoTypes;

  static std::optional<Arguments> decode(std::string_view arguments);
  [[nodiscard]] std::string encode() const;
};

// The body of a Describe or a Close.
struct Target {
  static constexpr char kStatement = 'S';
  static constexpr char kPortal = 'P';

  char kind = kPortal;
  std::string_view name = {};

  static std::optional<Target> decode(std::string_view body);
  void encode(Buffer& out, char type) const;
};

struct Execute {
  std::string_view portal = {};
  uint32_t row_limit = 0;

  static std::optional<Execute> decode(std::string_view body);
  void encode(Buffer& out) const;
};

struct ParameterStatus {
  std::string_view name;
  std::string_view value;

  static std::optional<ParameterStatus> decode(std::string_view body);
  void encode(Buffer& out) const;
};

// Appends the values of a run of whole DataRow messages. False if one is malformed.
bool decode_rows(std::string_view messages, Rows& rows);

// The name, type and type modifier of each column of a RowDescription: what the server compares
// before it says that a cached plan must not change its result type.
std::string result_type(std::string_view row_description_body);

void encode_ready(Buffer& out, char status);
// All that follows a successful login, up to ReadyForQuery.
void encode_greeting(Buffer& out, const Parameters& parameters, const CancelKey& key);

}  // namespace pgfan::protocol
