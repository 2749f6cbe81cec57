#include "protocol/stream.h"

#include <doctest/doctest.h>
#include <netinet/in.h>
#include <openssl/pem.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdio>
#include <random>
#include <thread>

#include "protocol/crypto.h"
#include "protocol/neighbours.h"
#include "protocol/socket.h"
#include "protocol/tls_session.h"

namespace pgfan::protocol {
namespace {

// Self-signed, for the name "localhost", in a file that vanishes when it is closed.
class Identity {
 public:
  Identity() {
    EVP_PKEY* key = EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256");
    X509* certificate = X509_new();
    X509_NAME* name = X509_get_subject_name(certificate);
    X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, as_unsigned("localhost"), -1, -1, 0);
    X509_set_issuer_name(certificate, name);
    X509_gmtime_adj(X509_getm_notBefore(certificate), -60);
    X509_gmtime_adj(X509_getm_notAfter(certificate), 3600);
    X509_set_pubkey(certificate, key);
    X509_sign(certificate, key, EVP_sha256());
    PEM_write_X509(file_.get(), certificate);
    PEM_write_PrivateKey(file_.get(), key, nullptr, nullptr, 0, nullptr, nullptr);
    fflush(file_.get());
    X509_free(certificate);
    EVP_PKEY_free(key);
  }
  [[nodiscard]] std::string path() const {
    return "/dev/fd/" + std::to_string(fileno(file_.get()));
  }

 private:
  std::unique_ptr<FILE, int (*)(FILE*)> file_{tmpfile(), fclose};
};

struct End final : Stream::Listener {
  std::unique_ptr<Stream> stream;
  std::string received;
  std::string broken;
  int drained = 0;
  int ended = 0;
  std::function<void()> on_event = [] {};

  void open(Loop& loop, int socket) {
    stream = std::make_unique<Stream>(loop, socket);
    stream->set_listener(this);
  }
  void send(std::string_view bytes) const {
    stream->output().append(bytes);
    stream->flush();
  }
  void on_bytes(std::string_view bytes) override {
    received += bytes;
    on_event();
  }
  void on_drained() override { ++drained; }
  void on_end_of_input() override { ++ended; }
  void on_broken(std::string_view cause) override {
    CHECK(broken.empty());
    broken = cause;
  }
};

// Two streams joined by a loopback connection.
struct Pair {
  Loop loop;
  End client;
  End server;

  Pair() {
    const Address any_port = *Address::numeric("127.0.0.1", 0);
    const int listener = socket(AF_INET, SOCK_STREAM, 0);
    REQUIRE(bind(listener, any_port.get(), any_port.size()) == 0);
    REQUIRE(listen(listener, 1) == 0);
    CHECK(may_have_tcp_listener(Address::local_of(listener).port()));
    client.open(loop, start_connect(Address::local_of(listener), {}));
    server.open(loop, accept4(listener, nullptr, nullptr, SOCK_NONBLOCK));
    close(listener);
  }

  void start_tls(const std::string& host = "localhost") const {
    const Identity identity;
    TlsContext::ClientSettings settings;
    settings.roots = identity.path();
    settings.check_host_name = true;
    server.stream->start_tls(
        TlsSession::accept(*TlsContext::for_server(identity.path(), identity.path())));
    client.stream->start_tls(TlsSession::connect(*TlsContext::for_client(settings), host));
  }

  void turn() {
    loop.stop();
    loop.run();
  }
  void run_until(const std::function<bool()>& condition) {
    const Time deadline = Clock::now() + std::chrono::seconds(20);
    while (!condition() && Clock::now() < deadline) turn();
    REQUIRE(condition());
  }
  void reset_from_client() {
    const linger at_once{.l_onoff = 1, .l_linger = 0};
    setsockopt(client.stream->socket(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    client.stream.reset();
  }
};

struct PlainOrTls : Pair {
  PlainOrTls() {
    SUBCASE("plain") {}
    SUBCASE("TLS") {
      start_tls();
    }
  }
};

TEST_CASE_FIXTURE(PlainOrTls, "a stream loses no byte while its reader pauses and resumes") {
  std::mt19937 random(1);
  std::string block(100003, '\0');
  for (char& byte : block) byte = static_cast<char>(random());
  const int small = 50000;
  setsockopt(client.stream->socket(), SOL_SOCKET, SO_SNDBUF, &small, sizeof small);

  std::string sent;
  server.on_event = [&] { server.stream->set_reading(false); };
  while (sent.size() < 8'000'000) {
    const std::string_view piece = std::string_view(block).substr(random() % block.size());
    client.send(piece);
    sent += piece;
    if (random() % 8 == 0) server.stream->set_reading(true);
    turn();
  }
  client.stream->end_output();
  run_until([&] {
    server.stream->set_reading(true);
    return server.ended > 0;
  });
  CHECK((server.received == sent));
  CHECK(client.drained > 0);
  CHECK(client.stream->output().empty());

  server.send("the other way still works");
  run_until([&] { return client.received == "the other way still works"; });
  CHECK(server.ended == 1);
}

TEST_CASE_FIXTURE(PlainOrTls, "output is empty only when closing would lose nothing") {
  const std::string sent(6'000'000, 'x');
  client.send(sent);
  run_until([&] { return client.stream->output().empty(); });
  client.stream.reset();
  run_until([&] { return server.ended > 0; });
  CHECK(server.received.size() == sent.size());
}

TEST_CASE_FIXTURE(PlainOrTls, "last words arrive before the reset that follows them") {
  client.send("a");
  run_until([&] { return server.received == "a"; });
  client.send("b");
  reset_from_client();
  server.send("nobody listens");
  run_until([&] { return !server.broken.empty(); });
  CHECK(server.received == "ab");
}

TEST_CASE_FIXTURE(Pair, "a paused stream reads nothing but notices a reset") {
  server.stream->set_reading(false);
  client.send("unread");
  turn();
  reset_from_client();
  run_until([&] { return !server.broken.empty(); });
  CHECK(server.received.empty());
}

TEST_CASE_FIXTURE(PlainOrTls, "a stream moves to another thread and back") {
  client.send("a");
  run_until([&] { return server.received == "a"; });
  server.stream->leave_loop();
  server.send("from no loop");
  client.send("b");
  std::thread([&] {
    Loop other;
    server.on_event = [&] { other.stop(); };
    server.stream->join_loop(other);
    other.run();
    server.on_event = [] {};
    server.stream->leave_loop();
  }).join();
  server.stream->join_loop(loop);
  client.send("c");
  run_until([&] { return server.received == "abc" && client.received == "from no loop"; });
}

TEST_CASE_FIXTURE(Pair, "nothing is sent to a server whose certificate has another name") {
  start_tls("elsewhere");
  client.send("secret");
  run_until([&] { return !client.broken.empty() && !server.broken.empty(); });
  CHECK(client.broken.ends_with("hostname mismatch"));
  CHECK(server.received.empty());
}

TEST_CASE_FIXTURE(Pair, "a loopback peer has a user only while it holds its socket") {
  CHECK(peer_user(server.stream->socket()) == geteuid());
  CHECK_FALSE(may_have_tcp_listener(Address::local_of(server.stream->socket()).port()));
  client.stream.reset();
  CHECK_FALSE(peer_user(server.stream->socket()).has_value());
}

TEST_CASE("only loopback addresses are local") {
  for (const char* host : {"127.0.0.1", "127.9.9.9", "::1", "::ffff:127.0.0.1"}) {
    CHECK(Address::numeric(host, 1)->is_local());
  }
  for (const char* host : {"192.0.2.127", "0.0.0.0", "7f00::1", "::ffff:192.0.2.1"}) {
    CHECK_FALSE(Address::numeric(host, 1)->is_local());
  }
  CHECK_FALSE(Address().is_local());
}

TEST_CASE("a timer is never early, and may be destroyed by its own callback") {
  Loop loop;
  std::string order;
  Timer stopped(loop, [&] { order += "stopped"; });
  stopped.start({});
  stopped.stop();
  std::unique_ptr<Timer> timer;
  timer = std::make_unique<Timer>(loop, [&] {
    timer.reset();
    loop.defer([&] {
      loop.defer([&] { order += "3"; });
      order += "2";
    });
    order += "1";
    loop.stop();
  });
  const Time started = Clock::now();
  timer->start(std::chrono::microseconds(2500));
  loop.run();
  CHECK((Clock::now() - started >= std::chrono::microseconds(2500)));
  CHECK(order == "123");
}

}  // namespace
}  // namespace pgfan::protocol
