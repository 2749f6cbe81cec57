// A TCP relay on loopback that adds latency without limiting throughput, as distance does.
// usage: delay LISTEN_PORT SERVER_PORT ROUND_TRIP_MICROSECONDS

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <chrono>
#include <deque>
#include <iostream>
#include <string>
#include <system_error>
#include <thread>

namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::nanoseconds;

// Together they bound the bytes in flight in one direction of a connection.
constexpr size_t kChunkBytes = size_t{64} << 10U;
constexpr size_t kMaxChunks = 1024;

struct Chunk {
  Clock::time_point due;
  // Empty at the end of the stream.
  std::string bytes;
};

void carry(int from, int to, nanoseconds delay) {
  std::deque<Chunk> chunks;
  std::string buffer(kChunkBytes, '\0');
  while (true) {
    for (; !chunks.empty() && chunks.front().due <= Clock::now(); chunks.pop_front()) {
      const std::string& bytes = chunks.front().bytes;
      if (bytes.empty() || send(to, bytes.data(), bytes.size(), MSG_NOSIGNAL) < 0) {
        shutdown(to, SHUT_WR);
        return;
      }
    }
    const bool reading =
        chunks.empty() || (chunks.size() < kMaxChunks && !chunks.back().bytes.empty());
    pollfd source{.fd = reading ? from : -1, .events = POLLIN, .revents = 0};
    const nanoseconds left = chunks.empty() ? delay : chunks.front().due - Clock::now();
    const timespec timeout{.tv_sec = 0, .tv_nsec = std::max(left, nanoseconds(0)).count()};
    if (ppoll(&source, 1, chunks.empty() ? nullptr : &timeout, nullptr) > 0) {
      const ssize_t size = read(from, buffer.data(), buffer.size());
      chunks.push_back({Clock::now() + delay, buffer.substr(0, std::max<ssize_t>(size, 0))});
    }
  }
}

sockaddr_in loopback(const char* port) {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_port = htons(static_cast<uint16_t>(std::stoi(port)));
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  return address;
}

void relay(int client, sockaddr_in address, nanoseconds delay) {
  const int server = socket(AF_INET, SOCK_STREAM, 0);
  if (connect(server, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0) {
    const int on = 1;
    setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    setsockopt(server, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    const std::jthread replies(carry, server, client, delay);
    carry(client, server, delay);
  }
  close(server);
  close(client);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) {
    throw std::runtime_error("usage: delay LISTEN_PORT SERVER_PORT ROUND_TRIP_MICROSECONDS");
  }
  // By default the kernel may wake a thread 50 microseconds late.
  prctl(PR_SET_TIMERSLACK, 1);
  const nanoseconds delay = std::chrono::microseconds(std::stoi(argv[3])) / 2;
  sockaddr_in address = loopback(argv[1]);
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  if (bind(listener, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0 &&
      listen(listener, SOMAXCONN) == 0) {
    for (int client = 0; (client = accept(listener, nullptr, nullptr)) >= 0;) {
      std::thread(relay, client, loopback(argv[2]), delay).detach();
    }
  }
  throw std::system_error(errno, std::generic_category(), "cannot listen");
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
