#pragma once

#include <pthread.h>

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>

namespace pgfan::sql {

// A thread with kParserStackSize of stack. Jobs run in the order given and must not throw. Callers
// bound the queue. The destructor runs those that are left, then joins.
class ParserThread {
 public:
  // Throws std::system_error if there is no room for the thread.
  ParserThread();
  ~ParserThread();
  ParserThread(const ParserThread&) = delete;
  ParserThread& operator=(const ParserThread&) = delete;

  // From any thread.
  void submit(std::function<void()> job);

 private:
  // Empty once the thread is to end.
  std::function<void()> next_job();
  void run();

  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<std::function<void()>> jobs_;
  pthread_t thread_{};
};

}  // namespace pgfan::sql
