#include "driver/work.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <deque>
#include <utility>

#include "chance.h"

namespace standin {
namespace {

constexpr size_t longest_queue = 1024;

auto& pending = *new std::deque<std::shared_ptr<Task>>;
auto* const submitted = new Clock[device_count];

Stream& legacy_stream(int device) {
  static auto* const legacy = new Stream[device_count]{{0, true, true}, {1, true, true}};
  return legacy[device];
}

void perform(Task& task) {
  now = task.moment;
  try {
    if (task.action && !faults[task.device]) task.action(nullptr);
  } catch (const Error& error) {
    std::fprintf(stderr, "stand-in driver: %s\n", error.reason.c_str());
    faults[task.device] = error;
  }
  auto time = std::chrono::steady_clock::now().time_since_epoch();
  task.finished_at = std::chrono::duration<double, std::milli>(time).count();
  task.done = true;
  task.action = nullptr;
}

// After all that it follows, in a random order.
void run(std::shared_ptr<Task> goal) {
  std::vector<std::shared_ptr<Task>> path{std::move(goal)};
  while (!path.empty()) {
    Task& task = *path.back();
    if (task.after.empty()) {
      if (!task.done) perform(task);
      path.pop_back();
    } else {
      std::swap(task.after[chance.below(task.after.size())], task.after.back());
      path.push_back(std::move(task.after.back()));
      task.after.pop_back();
    }
  }
}

}  // namespace

cu::Node Graph::add(Action action, std::vector<cu::Node> after) {
  auto handle = reinterpret_cast<cu::Node>(last_handle += 16);
  nodes[handle] = {std::move(action), std::move(after)};
  return handle;
}

Stream& stream_named(cu::Stream handle) {
  auto number = reinterpret_cast<uintptr_t>(handle);
  if (number > 2) return *streams[handle];
  int device = current_device();
  if (number < 2) return legacy_stream(device);
  thread_local cu::Stream own[device_count];
  if (!own[device]) own[device] = streams.add(std::make_shared<Stream>(Stream{device}));
  return *streams[own[device]];
}

static void refuse_implicit_wait(Stream& stream) {
  if (!stream.legacy) return;
  for (auto& [handle, other] : streams)
    if (other->capture && other->blocking && other->device == stream.device)
      other->capture->invalidate(capture_implicit, "the legacy stream would wait for a capture");
}

Stream& stream_in_use(cu::Stream handle) {
  Stream& stream = stream_named(handle);
  require_health(stream.device);
  refuse_implicit_wait(stream);
  require(!stream.capture || stream.capture->valid, capture_invalidated,
          "an earlier error has invalidated the capture");
  return stream;
}

void submit(Stream& stream, Action action, std::shared_ptr<Task> also_after) {
  if (stream.capture) {
    stream.frontier = {stream.capture->graph->add(std::move(action), stream.frontier)};
    return;
  }
  auto task = std::make_shared<Task>(Task{stream.device, std::move(action), {}});
  auto follow = [&](const std::shared_ptr<Task>& earlier) {
    if (!earlier) return;
    task->clock.add(earlier->clock);
    if (!earlier->done) task->after.push_back(earlier);
  };
  follow(stream.last);
  follow(also_after);
  if (stream.legacy) {
    for (auto& [handle, other] : streams)
      if (other->blocking && other->device == stream.device) follow(other->last);
  } else if (stream.blocking) {
    follow(legacy_stream(stream.device).last);
  }
  ++stream.moment.position;
  task->clock.remove(seen_by_host);
  task->clock.add(task->moment = stream.moment);
  submitted[stream.device].add(task->moment);
  pending.push_back(stream.last = task);
  if (is_hasty && chance.one_in(2))
    run(chance.one_in(2) ? task : pending[chance.below(pending.size())]);
  while (!pending.empty() && (pending.front()->done || pending.size() > longest_queue)) {
    run(pending.front());
    pending.pop_front();
  }
}

void finish(const std::shared_ptr<Task>& goal) {
  if (!goal) return;
  if (!seen_by_host.has(goal->moment)) ++counts.waits;
  run(goal);
  seen_by_host.add(goal->clock);
}

void finish_device(int device) {
  ++counts.waits;
  std::vector<std::shared_ptr<Task>> tasks(pending.begin(), pending.end());
  for (size_t left = tasks.size(); left; --left) {
    std::swap(tasks[chance.below(left)], tasks[left - 1]);
    if (tasks[left - 1]->device == device) run(tasks[left - 1]);
  }
  seen_by_host.add(std::exchange(submitted[device], {}));
}

bool poll(const std::shared_ptr<Task>& task) {
  if (!task) return true;
  auto is_done = [](auto& earlier) { return earlier->done; };
  bool is_idle = !task->action && std::all_of(task->after.begin(), task->after.end(), is_done);
  if (task->done || is_idle || ++task->queries > 3) finish(task);
  return task->done;
}

}  // namespace standin
