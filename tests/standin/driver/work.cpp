#include "driver/work.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <deque>

#include "chance.h"

namespace standin {
namespace {

constexpr size_t longest_queue = 1024;

auto& pending = *new std::deque<std::shared_ptr<Task>>;

Stream& legacy_stream(int device) {
  static auto* const legacy = new Stream[device_count]{{0, true, true}, {1, true, true}};
  return legacy[device];
}

void perform(Task& task) {
  try {
    if (task.action && !faults[task.device]) task.action(nullptr);
  } catch (const Error& error) {
    std::fprintf(stderr, "stand-in driver: %s\n", error.reason.c_str());
    faults[task.device] = error;
  }
  auto now = std::chrono::steady_clock::now().time_since_epoch();
  task.finished_at = std::chrono::duration<double, std::milli>(now).count();
  task.done = true;
  task.action = nullptr;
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
    if (earlier && !earlier->done) task->after.push_back(earlier);
  };
  follow(stream.last);
  follow(also_after);
  if (stream.legacy) {
    for (auto& [handle, other] : streams)
      if (other->blocking && other->device == stream.device) follow(other->last);
  } else if (stream.blocking) {
    follow(legacy_stream(stream.device).last);
  }
  pending.push_back(stream.last = task);
  while (!pending.empty() && (pending.front()->done || pending.size() > longest_queue)) {
    finish(pending.front());
    pending.pop_front();
  }
}

void finish(std::shared_ptr<Task> goal) {
  std::vector<std::shared_ptr<Task>> path;
  if (goal) path.push_back(std::move(goal));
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

void finish_device(int device) {
  std::vector<std::shared_ptr<Task>> tasks(pending.begin(), pending.end());
  for (size_t left = tasks.size(); left; --left) {
    std::swap(tasks[chance.below(left)], tasks[left - 1]);
    if (tasks[left - 1]->device == device) finish(tasks[left - 1]);
  }
}

bool poll(const std::shared_ptr<Task>& task) {
  if (!task) return true;
  auto is_done = [](auto& earlier) { return earlier->done; };
  bool is_idle = !task->action && std::all_of(task->after.begin(), task->after.end(), is_done);
  if (is_idle || ++task->queries > 3) finish(task);
  return task->done;
}

}  // namespace standin
