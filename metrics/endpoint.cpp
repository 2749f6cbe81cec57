#include "metrics/endpoint.h"

#include <httplib.h>

#include "metrics/status.h"

namespace pgfan::metrics {
namespace {

constexpr auto kText = "text/plain; charset=utf-8";

class MemoryStream final : public httplib::Stream {
 public:
  MemoryStream(std::string_view input, std::string& output) : input_(input), output_(output) {}

  [[nodiscard]] bool is_readable() const override { return true; }
  [[nodiscard]] bool is_writable() const override { return true; }
  ssize_t read(char* into, size_t size) override {
    const size_t copied = input_.copy(into, size);
    input_.remove_prefix(copied);
    return static_cast<ssize_t>(copied);
  }
  ssize_t write(const char* from, size_t size) override {
    output_.append(from, size);
    return static_cast<ssize_t>(size);
  }
  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  [[nodiscard]] socket_t socket() const override { return INVALID_SOCKET; }

 private:
  std::string_view input_;
  std::string& output_;
};

void refuse(httplib::Response& response, int status, std::string_view cause) {
  response.status = status;
  response.set_content(std::string(cause) + '\n', kText);
}

}  // namespace

class Endpoint::Router : httplib::Server {
 public:
  explicit Router(Sources sources) : sources_(std::move(sources)) {
    set_default_headers({{"Cache-Control", "no-store"}, {"X-Content-Type-Options", "nosniff"}});
    // Before routing, so that no body is read and no regular expression sees the path.
    set_pre_routing_handler([this](const httplib::Request& request, httplib::Response& response) {
      route(request, response);
      return HandlerResponse::Handled;
    });
  }

  std::string respond(std::string_view head) {
    std::string output;
    MemoryStream stream(head, output);
    bool closed = false;
    process_request(stream, true, closed, [](httplib::Request& request) {
      // The library's Brotli takes a core for most of a second, and each range repeats the body.
      request.headers.erase("Accept-Encoding");
      request.ranges.clear();
    });
    return output;
  }

 private:
  void route(const httplib::Request& request, httplib::Response& response) const {
    const std::string& path = request.path;
    if (request.method != "GET" && request.method != "HEAD") {
      response.set_header("Allow", "GET, HEAD");
      refuse(response, 405, "only GET and HEAD are served");
    } else if (path == "/metrics") {
      response.set_content(sources_.metrics.text(), "text/plain; version=0.0.4; charset=utf-8");
    } else if (path == "/healthz") {
      response.set_content("ok\n", kText);
    } else if (path == "/readyz") {
      const std::string_view obstacle = sources_.obstacle();
      if (!obstacle.empty()) return refuse(response, 503, obstacle);
      response.set_content("ready\n", kText);
    } else if (path == "/batches.json") {
      response.set_content(status_json(sources_.metrics, sources_.history, sources_.snapshot()),
                           "application/json");
    } else if (path == "/") {
      response.set_header("Content-Security-Policy",
                          "default-src 'none'; script-src 'unsafe-inline'; "
                          "style-src 'unsafe-inline'; img-src data:; connect-src 'self'");
      response.set_content(std::string(status_page()), "text/html; charset=utf-8");
    } else {
      refuse(response, 404, "not found; try /, /metrics, /healthz, /readyz or /batches.json");
    }
  }

  Sources sources_;
};

Endpoint::Endpoint(Sources sources) : router_(std::make_unique<Router>(std::move(sources))) {}
Endpoint::~Endpoint() = default;

std::string Endpoint::respond(std::string_view head) {
  return router_->respond(head);
}

}  // namespace pgfan::metrics
