#include "protocol/messages.h"

#include "protocol/wire.h"

namespace pgfan::protocol {
namespace {

constexpr uint32_t kNull = 0xFFFFFFFF;

template <typename Message>
std::optional<Message> if_finished(const Reader& reader, Message message) {
  if (!reader.finished()) return std::nullopt;
  return message;
}

// A 16-bit count and as many items, as one view.
std::string_view counted(Reader& reader, size_t item_size) {
  Reader ahead = reader;
  return reader.bytes(2 + (ahead.u16() * item_size));
}

std::vector<std::optional<std::string_view>> read_values(Reader& reader) {
  std::vector<std::optional<std::string_view>> values;
  for (size_t left = reader.u16(); left > 0 && reader.ok(); --left) {
    const uint32_t length = reader.u32();
    values.push_back(length == kNull ? std::nullopt : std::optional(reader.bytes(length)));
  }
  return values;
}

}  // namespace

std::optional<Query> Query::decode(std::string_view body) {
  Reader reader(body);
  return if_finished(reader, Query{reader.cstring()});
}

void Query::encode(Buffer& out) const {
  Writer(out, 'Q').cstring(text);
}

std::optional<Parse> Parse::decode(std::string_view body) {
  Reader reader(body);
  return if_finished(reader, Parse{reader.cstring(), reader.cstring(), counted(reader, 4)});
}

void Parse::encode(Buffer& out) const {
  Writer(out, 'P').cstring(name).cstring(text).bytes(types);
}

[[gnu::flatten]] std::optional<Bind> Bind::decode(std::string_view body) {
  Reader reader(body);
  return if_finished(reader, Bind{reader.cstring(), reader.cstring(), reader.rest()});
}

void Bind::encode(Buffer& out) const {
  Writer(out, 'B').cstring(portal).cstring(statement).bytes(arguments).promise(to_come);
}

std::optional<Arguments> Arguments::decode(std::string_view arguments) {
  Reader reader(arguments);
  return if_finished(reader,
                     Arguments{counted(reader, 2), read_values(reader), counted(reader, 2)});
}

std::string Arguments::encode() const {
  Buffer out;
  {
    Writer writer(out, 'B');
    writer.bytes(formats).u16(values.size());
    for (const auto& value : values) {
      writer.u32(value ? value->size() : kNull).bytes(value.value_or(""));
    }
    writer.bytes(result_formats);
  }
  return std::string(out.view().substr(kHeaderSize));
}

[[gnu::flatten]] std::optional<Target> Target::decode(std::string_view body) {
  Reader reader(body);
  return if_finished(reader, Target{reader.byte(), reader.cstring()});
}

void Target::encode(Buffer& out, char type) const {
  Writer(out, type).byte(kind).cstring(name);
}

[[gnu::flatten]] std::optional<Execute> Execute::decode(std::string_view body) {
  Reader reader(body);
  return if_finished(reader, Execute{reader.cstring(), reader.u32()});
}

void Execute::encode(Buffer& out) const {
  Writer(out, 'E').cstring(portal).u32(row_limit);
}

std::optional<ParameterStatus> ParameterStatus::decode(std::string_view body) {
  Reader reader(body);
  return if_finished(reader, ParameterStatus{reader.cstring(), reader.cstring()});
}

void ParameterStatus::encode(Buffer& out) const {
  Writer(out, 'S').cstring(name).cstring(value);
}

bool decode_rows(std::string_view messages, Rows& rows) {
  Reader reader(messages);
  while (reader.left() > 0) {
    reader.bytes(kHeaderSize);
    Row& row = rows.emplace_back();
    for (const auto& value : read_values(reader)) row.emplace_back(value);
  }
  return reader.ok();
}

std::string result_type(std::string_view row_description_body) {
  Reader reader(row_description_body);
  std::string type;
  for (size_t left = reader.u16(); left > 0 && reader.ok(); --left) {
    type.append(reader.cstring()).push_back('\0');
    reader.bytes(6);  // table and column of origin
    type.append(reader.bytes(10));
    reader.u16();  // format
  }
  return type;
}

void encode_ready(Buffer& out, char status) {
  Writer(out, 'Z').byte(status);
}

void encode_greeting(Buffer& out, const Parameters& parameters, const CancelKey& key) {
  Writer(out, 'R').u32(0);
  for (const auto& [name, value] : parameters) ParameterStatus{name, value}.encode(out);
  Writer(out, 'K').u32(key.pid).bytes(key.secret);
  encode_ready(out, 'I');
}

}  // namespace pgfan::protocol
