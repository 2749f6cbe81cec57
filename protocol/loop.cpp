#include "protocol/loop.h"

#include <uv.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <stdexcept>
#include <unordered_map>
#include <utility>
#include <vector>

#include "protocol/uv_handle.h"

namespace pgfan::protocol {
namespace {

using Tasks = std::vector<std::function<void()>>;

void check(int status) {
  if (status < 0) {
    throw std::runtime_error(std::string("cannot start an event loop: ") + uv_strerror(status));
  }
}

}  // namespace

struct Loop::State {
  uv_loop_t loop;
  uv_async_t wake;
  uv_prepare_t before_wait;
  std::mutex mutex;
  Tasks posted;
  Tasks deferred;
  // A member, so that its capacity lasts from turn to turn.
  Tasks running;
  std::unordered_map<void*, std::shared_ptr<void>> kept;
  std::array<char, kScratchSize> plain;
  std::array<char, kScratchSize> sealed;

  Tasks take_posted() {
    const std::lock_guard lock(mutex);
    return std::exchange(posted, {});
  }

  void run_deferred() {
    while (!deferred.empty()) {
      running.swap(deferred);
      for (auto& task : running) std::exchange(task, nullptr)();
      running.clear();
    }
  }
};

// The scratch pages stay untouched, and so cost nothing, until they are needed.
Loop::Loop() : state_(std::make_unique_for_overwrite<State>()) {
  check(uv_loop_init(&state_->loop));
  check(uv_async_init(&state_->loop, &state_->wake, [](uv_async_t* wake) {
    for (auto& task : static_cast<State*>(wake->data)->take_posted()) {
      std::exchange(task, nullptr)();
    }
  }));
  uv_prepare_init(&state_->loop, &state_->before_wait);
  state_->wake.data = state_->before_wait.data = state_.get();
  uv_prepare_start(&state_->before_wait, [](uv_prepare_t* prepare) {
    static_cast<State*>(prepare->data)->run_deferred();
  });
}

Loop::~Loop() {
  // Dropping a task runs destructors, which may leave more tasks.
  for (bool more = true; more;) {
    const auto kept = std::exchange(state_->kept, {});
    const Tasks posted = state_->take_posted();
    const Tasks deferred = std::exchange(state_->deferred, {});
    more = !kept.empty() || !posted.empty() || !deferred.empty();
  }
  uv_close(as_handle(&state_->wake), nullptr);
  uv_close(as_handle(&state_->before_wait), nullptr);
  uv_run(&state_->loop, UV_RUN_DEFAULT);
  uv_loop_close(&state_->loop);
}

void Loop::run() {
  uv_run(&state_->loop, UV_RUN_DEFAULT);
  state_->run_deferred();
}

void Loop::stop() {
  post([this] { uv_stop(&state_->loop); });
}

void Loop::post(std::function<void()> task) {
  // Waking under the lock keeps the task from ending the loop while this call still uses it.
  const std::lock_guard lock(state_->mutex);
  state_->posted.push_back(std::move(task));
  uv_async_send(&state_->wake);
}

void Loop::defer(std::function<void()> task) {
  state_->deferred.push_back(std::move(task));
}

void Loop::keep(std::shared_ptr<void> work) {
  void* key = work.get();
  state_->kept.emplace(key, std::move(work));
}

void Loop::release(void* work) {
  // Out of the map first, because its destructor may come back here.
  const auto node = state_->kept.extract(work);
}

uv_loop_s* Loop::native() {
  return &state_->loop;
}

std::span<char> Loop::plain_scratch() {
  return state_->plain;
}

std::span<char> Loop::sealed_scratch() {
  return state_->sealed;
}

struct Timer::Handle {
  uv_timer_t timer{};
  std::function<void()> on_fire;
};

Timer::Timer(Loop& loop, std::function<void()> on_fire)
    : handle_(new Handle{.on_fire = std::move(on_fire)}) {
  uv_timer_init(loop.native(), &handle_->timer);
  handle_->timer.data = handle_;
}

Timer::~Timer() {
  uv_close(as_handle(&handle_->timer),
           [](uv_handle_t* timer) { delete static_cast<Handle*>(timer->data); });
}

void Timer::start(Duration delay) {
  using std::chrono::milliseconds;
  // libuv counts from a cached clock that is rounded down, hence the refresh and the extra tick.
  uv_update_time(handle_->timer.loop);
  const auto ticks = std::chrono::ceil<milliseconds>(std::max(delay, Duration::zero())).count() + 1;
  uv_timer_start(
      &handle_->timer, [](uv_timer_t* timer) { static_cast<Handle*>(timer->data)->on_fire(); },
      static_cast<uint64_t>(ticks), 0);
}

void Timer::stop() {
  uv_timer_stop(&handle_->timer);
}

}  // namespace pgfan::protocol
