// A libpq load client: each connection sends one batch, waits for all of its replies, and repeats.
// It prints one JSON object. The connections share one thread, which leaves a core to the others.

#include <fmt/format.h>
#include <libpq-fe.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <chrono>
#include <ctime>
#include <fstream>
#include <iostream>
#include <memory>
#include <random>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr int kSilenceMs = 30'000;
constexpr unsigned kKeys = 100'000;

enum class Form : uint8_t { query, pipeline, syncs };
enum class Values : uint8_t { literal, bound, prepared };

struct Options {
  std::string url;
  std::string setup;
  std::vector<std::string> statements;
  Form form = Form::pipeline;
  Values values = Values::bound;
  size_t repeat = 1;
  size_t clients = 1;
  size_t warmup = 1;
  size_t batches = 1;
  double seconds = 0;
  double pause = 0;
  pid_t watch = 0;
};

void replace(std::string& text, std::string_view mark, const std::string& value) {
  for (size_t at = 0; (at = text.find(mark, at)) != std::string::npos; at += value.size()) {
    text.replace(at, mark.size(), value);
  }
}

class Client {
 public:
  Client(const Options& options, unsigned seed)
      : options_(options), conn_(PQconnectdb(options.url.c_str()), PQfinish), random_(seed) {
    require(PQstatus(conn()) == CONNECTION_OK);
    if (!options.setup.empty()) {
      check(Result(PQexec(conn(), options.setup.c_str()), PQclear));
    }
    for (size_t i = 0; options.values == Values::prepared && i < options.statements.size(); ++i) {
      const char* text = options.statements[i].c_str();
      check(Result(PQprepare(conn(), name_of(i).c_str(), text, 0, nullptr), PQclear));
    }
    require(PQsetnonblocking(conn(), 1) == 0);
    require(options.form == Form::query || PQenterPipelineMode(conn()) == 1);
  }

  [[nodiscard]] int socket() const { return PQsocket(conn()); }
  [[nodiscard]] size_t batches_sent() const { return batches_sent_; }
  [[nodiscard]] Clock::time_point sent_at() const { return sent_at_; }
  // Of the rows and tags of the first batch, which is the same in every run.
  [[nodiscard]] size_t digest() const { return digest_; }

  void send_batch() {
    ++batches_sent_;
    sent_at_ = Clock::now();
    std::string query;
    for (size_t n = 0; n < options_.repeat * options_.statements.size(); ++n) {
      const size_t statement = n % options_.statements.size();
      const std::string key = std::to_string((random_() % kKeys) + 1);
      if (options_.form == Form::query) {
        query.append(with_literals(statement, key)).append(";");
      } else {
        send_statement(statement, key);
      }
      if (options_.form == Form::syncs) {
        sync();
      }
    }
    if (options_.form == Form::query) {
      require(PQsendQuery(conn(), query.c_str()) == 1);
      owed_ = 1;
    } else if (options_.form == Form::pipeline) {
      sync();
    }
  }

  // True while libpq still holds bytes to send.
  bool flush() {
    const int left = PQflush(conn());
    require(left >= 0);
    return left == 1;
  }

  // True when the batch has been answered.
  bool receive() {
    require(PQconsumeInput(conn()) == 1);
    while (owed_ > 0 && PQisBusy(conn()) == 0) {
      const Result result(PQgetResult(conn()), PQclear);
      if (!result) {
        owed_ -= options_.form == Form::query ? 1 : 0;
      } else if (PQresultStatus(result.get()) == PGRES_PIPELINE_SYNC) {
        --owed_;
      } else {
        check(result);
        if (batches_sent_ == 1) {
          add_to_digest(result.get());
        }
      }
    }
    return owed_ == 0;
  }

 private:
  using Result = std::unique_ptr<PGresult, decltype(&PQclear)>;

  static std::string name_of(size_t statement) { return "s" + std::to_string(statement); }

  [[nodiscard]] PGconn* conn() const { return conn_.get(); }

  void require(bool ok) const {
    if (!ok) {
      throw std::runtime_error(PQerrorMessage(conn()));
    }
  }

  void check(const Result& result) const {
    const ExecStatusType status = PQresultStatus(result.get());
    require(status == PGRES_TUPLES_OK || status == PGRES_COMMAND_OK);
  }

  [[nodiscard]] std::string with_literals(size_t statement, const std::string& key) const {
    std::string text = options_.statements[statement];
    replace(text, "$1", key);
    if (text.find("$new") != std::string::npos) {
      replace(text, "$new", std::to_string(Clock::now().time_since_epoch().count()));
    }
    return text;
  }

  void send_statement(size_t statement, const std::string& key) {
    const std::string& text = options_.statements[statement];
    const char* value = key.c_str();
    const int count = text.find("$1") == std::string::npos ? 0 : 1;
    switch (options_.values) {
      case Values::literal:
        require(PQsendQueryParams(conn(), with_literals(statement, key).c_str(), 0, nullptr,
                                  nullptr, nullptr, nullptr, 0) == 1);
        break;
      case Values::bound:
        require(PQsendQueryParams(conn(), text.c_str(), count, nullptr, &value, nullptr, nullptr,
                                  0) == 1);
        break;
      case Values::prepared:
        require(PQsendQueryPrepared(conn(), name_of(statement).c_str(), count, &value, nullptr,
                                    nullptr, 0) == 1);
        break;
    }
  }

  void sync() {
    require(PQpipelineSync(conn()) == 1);
    ++owed_;
  }

  void add_to_digest(PGresult* result) {
    const auto add = [&](std::string_view text) {
      digest_ = (digest_ * 31) + std::hash<std::string_view>{}(text);
    };
    add(PQcmdStatus(result));
    for (int row = 0; row < PQntuples(result); ++row) {
      for (int column = 0; column < PQnfields(result); ++column) {
        add(PQgetvalue(result, row, column));
      }
    }
  }

  const Options& options_;
  std::unique_ptr<PGconn, decltype(&PQfinish)> conn_;
  std::minstd_rand random_;
  Clock::time_point sent_at_;
  size_t batches_sent_ = 0;
  size_t owed_ = 0;
  size_t digest_ = 0;
};

class Load {
 public:
  explicit Load(const Options& options) : options_(options), epoll_(epoll_create1(0)) {
    clients_.reserve(options.clients);
    for (unsigned i = 0; i < options.clients; ++i) {
      clients_.emplace_back(options, i + 1);
      watch(EPOLL_CTL_ADD, i, EPOLLIN);
    }
  }

  // Every client sends `batches`, and more until `seconds` have passed. Returns each batch's time.
  std::vector<double> run(size_t batches, double seconds) {
    std::vector<double> times;
    const auto deadline = Clock::now() + Seconds(seconds);
    std::vector<size_t> last_batch;
    for (size_t i = 0; i < clients_.size(); ++i) {
      last_batch.push_back(clients_[i].batches_sent() + batches);
      start(i);
    }
    std::array<epoll_event, 64> events{};
    for (size_t busy = clients_.size(); busy > 0;) {
      const int ready = epoll_wait(epoll_, events.data(), events.size(), kSilenceMs);
      if (ready == 0) {
        throw std::runtime_error("no reply for 30 s");
      }
      for (int e = 0; e < ready; ++e) {
        const size_t i = events.at(e).data.u64;
        Client& client = clients_[i];
        if ((events.at(e).events & EPOLLOUT) != 0 && !client.flush()) {
          watch(EPOLL_CTL_MOD, i, EPOLLIN);
        }
        if (!client.receive()) {
          continue;
        }
        const auto now = Clock::now();
        times.push_back(Seconds(now - client.sent_at()).count());
        if (client.batches_sent() < last_batch[i] || now < deadline) {
          std::this_thread::sleep_for(Seconds(options_.pause));
          start(i);
        } else {
          --busy;
        }
      }
    }
    return times;
  }

  [[nodiscard]] size_t digest() const { return clients_.front().digest(); }

 private:
  void start(size_t i) {
    clients_[i].send_batch();
    if (clients_[i].flush()) {
      watch(EPOLL_CTL_MOD, i, EPOLLIN | EPOLLOUT);
    }
  }

  void watch(int operation, size_t i, uint32_t events) {
    epoll_event event{.events = events, .data = {.u64 = i}};
    if (epoll_ctl(epoll_, operation, clients_[i].socket(), &event) != 0) {
      throw std::system_error(errno, std::generic_category(), "epoll_ctl");
    }
  }

  const Options& options_;
  int epoll_;
  std::vector<Client> clients_;
};

// Of this process when `pid` is 0.
double cpu_seconds(pid_t pid) {
  clockid_t clock{};
  timespec time{};
  if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) != 0) {
    throw std::runtime_error("the watched process is gone");
  }
  return static_cast<double>(time.tv_sec) + (static_cast<double>(time.tv_nsec) / 1e9);
}

long resident_bytes(pid_t pid) {
  long size = 0;
  long pages = 0;
  std::ifstream(fmt::format("/proc/{}/statm", pid == 0 ? getpid() : pid)) >> size >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

void measure(const Options& options) {
  const long resident_before = resident_bytes(options.watch);
  Load load(options);
  const long resident_idle = resident_bytes(options.watch);
  if (options.warmup > 0) {
    load.run(options.warmup, 0);
  }
  const double watched_before = cpu_seconds(options.watch);
  const double own_before = cpu_seconds(0);
  const auto start = Clock::now();
  std::vector<double> times = load.run(options.batches, options.seconds);
  const double elapsed = Seconds(Clock::now() - start).count();
  const double watched = cpu_seconds(options.watch) - watched_before;
  const double own = cpu_seconds(0) - own_before;
  std::sort(times.begin(), times.end());
  std::cout << fmt::format(
      R"({{"batches": {}, "seconds": {}, "median": {}, "slowest": {}, "cpu": {}, )"
      R"("client_cpu": {}, "idle_bytes": {}, "burst_bytes": {}, "digest": "{:x}"}})"
      "\n",
      times.size(), elapsed, times[times.size() / 2], times.back(), watched, own,
      resident_idle - resident_before, resident_bytes(options.watch) - resident_before,
      load.digest());
}

}  // namespace

int main(int argc, char** argv) try {
  Options options;
  const std::map<std::string, Form> forms{
      {"query", Form::query}, {"pipeline", Form::pipeline}, {"syncs", Form::syncs}};
  const std::map<std::string, Values> values{
      {"literal", Values::literal}, {"bound", Values::bound}, {"prepared", Values::prepared}};
  CLI::App app("Sends batches to PostgreSQL and times them.");
  app.add_option("url", options.url)->required();
  app.add_option("statements", options.statements,
                 "$1 is a random key; with literal values, $new is a number never used before")
      ->required();
  app.add_option("--setup", options.setup, "SQL that each connection runs first");
  app.add_option("--form", options.form, "one Query, one Sync, or a Sync for each statement")
      ->transform(CLI::CheckedTransformer(forms));
  app.add_option("--values", options.values)->transform(CLI::CheckedTransformer(values));
  app.add_option("--repeat", options.repeat, "copies of the statements in a batch");
  app.add_option("--clients", options.clients)->check(CLI::PositiveNumber);
  app.add_option("--warmup", options.warmup, "batches of each client that are not timed");
  app.add_option("--batches", options.batches, "least number of timed batches of each client");
  app.add_option("--seconds", options.seconds, "least time to run");
  app.add_option("--pause", options.pause, "seconds between batches, for a single client");
  app.add_option("--watch", options.watch, "process whose CPU time and memory are reported");
  CLI11_PARSE(app, argc, argv);
  measure(options);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
