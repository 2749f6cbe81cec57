#pragma once

#include <absl/container/inlined_vector.h>

#include "proxy/relay/context.h"

namespace pgfan::relay {

// Times what is relayed. The server holds its replies until a Sync, so only a whole busy spell of
// home can be measured; that is shared out among its statements by what was expected of them.
class Stopwatch {
 public:
  // A spell with more distinct shapes teaches nothing.
  static constexpr size_t kMostShapes = 128;

  // With a null shape, the spell is counted but teaches nothing.
  void add(const ShapePtr& shape, Time now);
  // Some statement did not run to its end.
  void spoil() { spoilt_ = true; }
  [[nodiscard]] bool running() const { return statements_ > 0; }
  // Home owes nothing any more.
  void stop(Context& context);

 private:
  struct Entry {
    ShapePtr shape;
    int count = 0;
  };

  void share_out(Duration took);
  void draw(Context& context, Duration took) const;

  absl::InlinedVector<Entry, 1> entries_;
  Time began_;
  uint32_t statements_ = 0;
  bool spoilt_ = false;
};

}  // namespace pgfan::relay
