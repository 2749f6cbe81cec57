#pragma once

#include <cstddef>
#include <cstring>
#include <memory>
#include <string_view>

namespace pgfan::protocol {

// A queue of bytes that holds heap memory only while it holds bytes. Its owner bounds it.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Buffer&& other) noexcept { swap(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    swap(other);
    return *this;
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() = default;

  // Valid until the next call that changes the buffer.
  [[nodiscard]] std::string_view view() const { return {bytes_.get() + begin_, end_ - begin_}; }
  [[nodiscard]] char* data() { return bytes_.get() + begin_; }
  [[nodiscard]] size_t size() const { return end_ - begin_; }
  [[nodiscard]] bool empty() const { return end_ == begin_; }

  // `bytes` must not point into this buffer.
  void append(std::string_view bytes) {
    if (bytes.empty()) return;
    if (capacity_ - end_ < bytes.size()) make_room(bytes.size());
    std::memcpy(bytes_.get() + end_, bytes.data(), bytes.size());
    end_ += bytes.size();
  }
  void consume(size_t count) {
    begin_ += count;
    if (empty()) clear();
  }
  void clear() {
    bytes_.reset();
    begin_ = end_ = capacity_ = 0;
  }

 private:
  void make_room(size_t count);
  void swap(Buffer& other) noexcept;

  using Bytes = char[];  // NOLINT(*-avoid-c-arrays): a vector would zero every byte first
  std::unique_ptr<Bytes> bytes_;
  size_t begin_ = 0;
  size_t end_ = 0;
  size_t capacity_ = 0;
};

}  // namespace pgfan::protocol
