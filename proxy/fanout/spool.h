#pragma once

#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

#include "protocol/buffer.h"

namespace pgfan::fanout {

// A queue for replies whose sender must not be paused, because it holds locks or cannot be asked
// again. What does not fit in memory goes to a nameless temporary file.
class Spool {
 public:
  static constexpr size_t kMostOnDisk = size_t{4} << 30U;

  explicit Spool(size_t memory) : memory_limit_(memory) {}

  // False if the bound is reached or the disk fails; the bytes are then lost.
  [[nodiscard]] bool append(std::string_view bytes);
  // Up to `most` bytes. None, when some are left, means that the disk failed.
  std::string take(size_t most);
  [[nodiscard]] size_t size() const { return memory_.size() + (written_ - read_); }

 private:
  struct Closer {
    void operator()(std::FILE* file) const { std::fclose(file); }
  };

  size_t memory_limit_;
  protocol::Buffer memory_;
  std::unique_ptr<std::FILE, Closer> file_;
  size_t written_ = 0;
  size_t read_ = 0;
};

}  // namespace pgfan::fanout
