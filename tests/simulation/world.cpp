#include "tests/simulation/world.h"

#include <algorithm>

namespace pgfan::simulation {

World::World(uint32_t seed, Options options, metrics::Metrics& metrics)
    : random_(seed),
      options_(options),
      context_{*this, metrics, history_, scanner_, database_, role_, 1} {
  auto config = std::make_shared<config::Config>();
  config->fanout = {.max_per_client = options.cap,
                    .min_gain = Duration::zero(),
                    .buffer_per_client = options.budget};
  context_.config = config;
  context_.fanout = &config->fanout;
  teach("select 1, 2, 3", sql::Kind::read);
  teach("insert into t select 1", sql::Kind::write);
  const protocol::Parameters greeting = {{"client_encoding", "UTF8"}, {"server_encoding", "UTF8"}};
  session_.emplace(context_, to_client_, protocol::Parameters(), greeting);
  session_->on_home(links_.emplace_back(data).backend);
}

void World::teach(std::string_view sql, sql::Kind kind) {
  auto verdict = std::make_shared<sql::Verdict>();
  verdict->kind = kind;
  const relay::ShapePtr shape = database_.shapes.intern(scanner_.scan(sql, {})->front().shape);
  relay::Shapes::record(*shape, verdict, Time::max(), database_.shapes.edition());
}

pool::Backend* World::borrow_helper(int /*wanted*/) {
  return chance(4) ? nullptr : &links_.emplace_back(data).backend;
}

void World::give_back(pool::Backend& backend, pool::Return /*how*/) {
  links_.remove_if([&backend](const Link& link) { return &link.backend == &backend; });
}

void World::in_background(std::function<void()> work, std::function<void()> done) {
  background_.emplace_back([work = std::move(work), done = std::move(done)] {
    work();
    done();
  });
}

void World::advance() {
  wake_at_ = Time::max();
  session_->advance();
  const auto reading =
      std::ranges::count_if(links_, [](auto& link) { return link.server.reading(); });
  most_reading = std::max(most_reading, static_cast<int>(reading));
}

// False if neither the backend nor its socket has anything to do.
bool World::move(Link& link) {
  constexpr size_t kSocketBuffer = 2000;
  protocol::Buffer& sent = link.server.sent;
  if (options_.kills_helpers && &link != &links_.front() && chance(300)) {
    ++kills;
    link.backend.conversation.lose(protocol::Error::fatal("57P01", "killed"));
    return true;
  }
  const bool deliverable = !sent.empty() && !link.backend.paused;
  if (!deliverable || chance(2)) {
    if (sent.size() < kSocketBuffer && link.server.step(link.to_server)) return true;
    if (!deliverable) return false;
  }
  const std::string bytes(sent.view().substr(0, 1 + (random_() % kSocketBuffer)));
  sent.consume(bytes.size());
  link.backend.conversation.receive(bytes);
  return true;
}

std::string World::run(std::string_view input) {
  // After so many rounds in which only time passed, the session is finished or hangs.
  constexpr int kQuietRounds = 50;
  std::string replies;
  for (int quiet = 0; quiet < kQuietRounds && !session_->ended();) {
    bool moved = false;
    if (!input.empty() && session_->wants_bytes() && (quiet > 0 || chance(10))) {
      const std::string_view part = input.substr(0, 1 + (random_() % 600));
      session_->on_bytes(part);
      input.remove_prefix(part.size());
      moved = true;
    }
    // One backend is stalled at times, while the others go on.
    const size_t first = random_() % links_.size();
    for (size_t tried = 0; !moved && tried < links_.size(); ++tried) {
      moved = move(*std::next(links_.begin(), static_cast<int>((first + tried) % links_.size())));
    }
    if (!moved || chance(8)) {
      for (const auto& job : std::exchange(background_, {})) job();
    }
    if (options_.cancels && chance(60)) session_->on_cancel();
    if (chance(5)) ++data.version;
    data.blocked = chance(2);
    now_ += chance(options_.cancels ? 15 : 400) ? std::chrono::seconds(2)
                                                : std::chrono::microseconds(10);
    if (!moved && wake_at_ != Time::max()) now_ = std::max(now_, wake_at_);
    advance();
    replies.append(to_client_.view());
    to_client_.clear();
    quiet = moved ? 0 : quiet + 1;
  }
  return replies;
}

std::string run_directly(std::string_view input, Data& data) {
  Server server(data);
  protocol::Buffer buffer;
  buffer.append(input);
  while (server.step(buffer)) {
  }
  return std::string(server.sent.view());
}

}  // namespace pgfan::simulation
