#include "proxy/sql/parser_thread.h"

#include <sys/mman.h>

#include <system_error>

#include "proxy/sql/analysis.h"

namespace pgfan::sql {
namespace {

constexpr size_t kStackKept = size_t{16} << 20U;

}  // namespace

ParserThread::ParserThread() {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kParserStackSize);
  const auto start = [](void* self) -> void* {
    static_cast<ParserThread*>(self)->run();
    return nullptr;
  };
  const int error = pthread_create(&thread_, &attributes, start, this);
  pthread_attr_destroy(&attributes);
  if (error != 0) {
    throw std::system_error(error, std::generic_category(), "cannot start the SQL parser's thread");
  }
}

ParserThread::~ParserThread() {
  submit(nullptr);
  pthread_join(thread_, nullptr);
}

void ParserThread::submit(std::function<void()> job) {
  const std::lock_guard lock(mutex_);
  jobs_.push_back(std::move(job));
  wake_.notify_one();
}

std::function<void()> ParserThread::next_job() {
  std::unique_lock lock(mutex_);
  wake_.wait(lock, [this] { return !jobs_.empty(); });
  std::function<void()> job = std::move(jobs_.front());
  jobs_.pop_front();
  return job;
}

void ParserThread::run() {
  pthread_attr_t attributes;
  void* deep_end = nullptr;
  size_t size = 0;
  if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
    pthread_attr_getstack(&attributes, &deep_end, &size);
    pthread_attr_destroy(&attributes);
  }
  while (const std::function<void()> job = next_job()) {
    job();
    // Gives back the pages that a deep statement touched.
    if (size > kStackKept) madvise(deep_end, size - kStackKept, MADV_DONTNEED);
  }
}

}  // namespace pgfan::sql
