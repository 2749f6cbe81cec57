#include <cstdlib>

#include "pool/conversation.h"
#include "tests/simulation/world.h"

namespace {

using namespace pgfan;

// Whatever a server sends, it is matched to a request or ends the conversation.
void as_server(std::string_view bytes) {
  protocol::Buffer out;
  pool::Conversation conversation(out, {});
  const auto ignore = [](const pool::Answer&) {};
  conversation.run({"select 1"}, pool::Route::hidden, ignore);
  conversation.describe({}, pool::Route::hidden, ignore);
  conversation.execute({}, pool::Route::shown);
  conversation.sync(pool::Route::shown);
  conversation.query("select 1", pool::Route::hidden, ignore);
  conversation.receive(bytes.substr(0, bytes.size() / 2));
  conversation.receive(bytes.substr(bytes.size() / 2));
}

void as_bodies(std::string_view bytes) {
  protocol::result_type(bytes);
  protocol::Error::decode(bytes);
  const auto arguments = protocol::Arguments::decode(bytes);
  if (arguments && arguments->encode() != bytes) std::abort();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static metrics::Metrics metrics;
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  as_server(bytes);
  as_bodies(bytes);
  simulation::World(static_cast<uint32_t>(size), {}, metrics).run(bytes);
  return 0;
}
