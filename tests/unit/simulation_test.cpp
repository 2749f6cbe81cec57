#include <doctest/doctest.h>
#include <fmt/core.h>

#include <algorithm>

#include "tests/simulation/world.h"

namespace pgfan::simulation {
namespace {

std::string random_statement(std::mt19937& random, int number) {
  switch (random() % 20) {
    case 0:
      return fmt::format("insert into t select {}", number);
    case 1:
      return "begin";
    case 2:
    case 3:
      return "commit";
    default:
      const auto rows = random() % 4 == 0 ? random() % 40 : random() % 3;
      return fmt::format("select {}, {}, {}", number, rows, random() % 15 == 0 ? 1 : 0);
  }
}

// Batches in all four forms.
std::string random_input(std::mt19937& random) {
  protocol::Buffer out;
  int number = 0;
  for (int batch = 0; batch < 4; ++batch) {
    const auto form = random() % 4;
    std::string query;
    for (auto left = 1 + (random() % 8); left > 0; --left) {
      const std::string sql = random_statement(random, ++number);
      if (form == 0) query += sql + ";";
      if (form == 1) protocol::Query{sql}.encode(out);
      if (form < 2) continue;
      protocol::Parse{"", sql}.encode(out);
      protocol::Bind{}.encode(out);
      protocol::Target{}.encode(out, 'D');
      protocol::Execute{}.encode(out);
      if (form == 2 || left == 1) protocol::Writer(out, 'S').bytes({});
    }
    if (form == 0) protocol::Query{query}.encode(out);
  }
  return std::string(out.view());
}

struct Transcript {
  // Without the versions.
  std::vector<std::string> messages;
  std::vector<int> versions;
};

Transcript transcribe(std::string_view bytes) {
  Transcript transcript;
  protocol::Framer framer;
  while (const auto piece = framer.next(bytes)) {
    protocol::Rows rows;
    if (piece->type != 'D') {
      transcript.messages.emplace_back(piece->bytes);
    } else if (protocol::decode_rows(piece->bytes, rows)) {
      for (const protocol::Row& row : rows) {
        transcript.messages.push_back("row of " + *row.at(0));
        transcript.versions.push_back(std::stoi(*row.at(1)));
      }
    }
  }
  return transcript;
}

void simulate(uint32_t seed, bool kills_helpers, metrics::Metrics& metrics) {
  CAPTURE(seed);
  std::mt19937 random(seed);
  const std::string input = random_input(random);
  Data direct_data;
  const Transcript direct = transcribe(run_directly(input, direct_data));
  const World::Options options{.cap = 2 + static_cast<int>(random() % 4),
                               .budget = random() % 2 == 0 ? 500U : 100000U,
                               .kills_helpers = kills_helpers};
  World world(seed, options, metrics);
  const Transcript proxied = transcribe(world.run(input));

  REQUIRE(std::ranges::is_sorted(proxied.versions));
  REQUIRE(world.most_reading <= options.cap);
  REQUIRE(world.lent() == 1);
  const auto differs = std::ranges::mismatch(proxied.messages, direct.messages).in1;
  if (world.kills > 0 && differs != proxied.messages.end()) {
    // The one thing that cannot be hidden: the death of a helper whose rows were already flowing.
    REQUIRE(differs->find("08006") != std::string::npos);
    REQUIRE(std::prev(differs)->starts_with("row of"));
    return;
  }
  REQUIRE(proxied.messages == direct.messages);
  REQUIRE(world.data.writes == direct_data.writes);
}

uint32_t seeds() {
  const char* wanted = std::getenv("PGFAN_SIMULATION_SEEDS");
  return wanted != nullptr ? std::stoul(wanted) : 150;
}

TEST_CASE("in any order of events a client gets a direct connection's replies") {
  metrics::Metrics metrics;
  for (uint32_t seed = 1; seed <= seeds(); ++seed) simulate(seed, false, metrics);
  CHECK(metrics.helper_statements.Value() > seeds());
}

TEST_CASE("a helper that dies at any moment is replaced by home, or reported") {
  metrics::Metrics metrics;
  for (uint32_t seed = 1; seed <= seeds(); ++seed) simulate(seed, true, metrics);
  CHECK(metrics.helper_statements.Value() > seeds());
}

TEST_CASE("after a cancel at any moment every request is still answered") {
  const auto readies = [](std::string_view replies) {
    return std::ranges::count_if(transcribe(replies).messages,
                                 [](const std::string& message) { return message.front() == 'Z'; });
  };
  metrics::Metrics metrics;
  for (uint32_t seed = 1; seed <= seeds(); ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const std::string input = random_input(random);
    Data direct_data;
    World world(seed, {.cap = 4, .budget = 500, .cancels = true}, metrics);
    REQUIRE(readies(world.run(input)) == readies(run_directly(input, direct_data)));
    REQUIRE(world.lent() == 1);
  }
}

}  // namespace
}  // namespace pgfan::simulation
