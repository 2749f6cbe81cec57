#include "protocol/framer.h"

#include <doctest/doctest.h>

#include "protocol/messages.h"

namespace pgfan::protocol {
namespace {

std::string message(char type, size_t body_size) {
  Buffer out;
  Writer(out, type).bytes(std::string(body_size, type));
  return std::string(out.view());
}

TEST_CASE("messages split at any byte come out whole and unchanged") {
  const std::string stream = message('T', 9) + message('D', 0) + message('D', 30) + message('C', 3);
  for (size_t cut = 0; cut <= stream.size(); ++cut) {
    Framer framer;
    std::string joined;
    for (std::string_view part :
         {std::string_view(stream).substr(0, cut), std::string_view(stream).substr(cut)}) {
      while (const auto piece = framer.next(part)) {
        CHECK(piece->whole());
        CHECK(piece->type == piece->bytes.front());
        joined.append(piece->bytes);
      }
    }
    CHECK(joined == stream);
    CHECK(framer.between_messages());
  }
}

TEST_CASE("a large row passes in pieces no larger than what arrives") {
  constexpr size_t kRead = 100'000;
  const std::string stream = message('D', 3 * Framer::kWholeLimit);
  Framer framer;
  std::string joined;
  for (size_t at = 0; at < stream.size(); at += kRead) {
    std::string_view part = std::string_view(stream).substr(at, kRead);
    while (const auto piece = framer.next(part)) {
      CHECK(piece->bytes.size() <= kRead);
      CHECK(piece->first == joined.empty());
      joined.append(piece->bytes);
      CHECK(piece->last == (joined.size() == stream.size()));
    }
  }
  CHECK((joined == stream));
}

TEST_CASE("an impossible length stops the framer") {
  for (std::string_view bytes : {std::string_view("D\0\0\0\3", 5), {"D\x7f\xff\xff\xff", 5}}) {
    Framer framer;
    CHECK(!framer.next(bytes));
    CHECK(framer.failed());
  }
}

TEST_CASE("a body that is cut short or runs over does not decode") {
  Buffer out;
  Parse{"name", "select $1", std::string_view("\0\1\0\0\0\x17", 6)}.encode(out);
  const std::string body(out.view().substr(kHeaderSize));
  CHECK(Parse::decode(body)->text == "select $1");
  for (size_t size = 0; size < body.size(); ++size) CHECK(!Parse::decode(body.substr(0, size)));
  CHECK(!Parse::decode(body + "x"));
}

TEST_CASE("arguments keep null apart from empty") {
  const std::string encoded = Arguments{.values = {std::nullopt, "", "a"}}.encode();
  const std::vector<std::optional<std::string_view>> expected = {std::nullopt, "", "a"};
  CHECK((Arguments::decode(encoded)->values == expected));
}

}  // namespace
}  // namespace pgfan::protocol
