#pragma once

#include <memory>
#include <vector>

#include "proxy/relay/context.h"

namespace pgfan::relay {

// Brings the verdicts of some shapes up to date: checks the stamps of those that have one, and has
// the rest analysed. It always ends; a shape that it could not settle is left as it was.
class Inquiry {
 public:
  static constexpr size_t kMostShapes = 256;
  static constexpr Duration kDeadline = std::chrono::seconds(10);

  // Reads the catalog on `home`, which must be between transactions, or with null on a helper.
  Inquiry(Context& context, const std::vector<ShapePtr>& shapes, pool::Backend* home);
  Inquiry(const Inquiry&) = delete;
  Inquiry& operator=(const Inquiry&) = delete;
  ~Inquiry();

  // True once it has ended.
  bool advance();

 private:
  enum class Step : uint8_t { check, analyse, query, waiting, ended };
  // Shared with callbacks and the parser's thread, which may outlive the inquiry.
  struct Work;

  bool find_backend();
  void check_stamps();
  void analyse();
  void query();

  Context& context_;
  std::shared_ptr<Work> work_;
  pool::Backend* backend_;
  const bool on_helper_;
};

}  // namespace pgfan::relay
