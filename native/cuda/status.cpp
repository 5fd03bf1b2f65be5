#include "cuda/status.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <map>
#include <vector>

#include "core/report.h"
#include "cuda/mailbox.h"
#include "cuda/plan.h"

namespace treadle::cuda {
namespace {

// The low half of a token numbers a plan and its extents, and the high half counts launches.
class Origins {
 public:
  static Origins& all() {
    static Origins& origins = *new Origins;
    return origins;
  }

  uint64_t token(const Plan& plan, const uint64_t* extents) {
    // Naming a thread needs no outermost extent, so launches of many lengths share an entry.
    Key key{&plan, {INT64_MAX}};
    std::copy(extents + 1, extents + plan.rank, key.second.begin() + 1);
    const std::lock_guard lock(mutex_);
    const auto [entry, is_new] = numbers_.try_emplace(key, origins_.size() + 1);
    if (is_new) origins_.push_back({plan.shared_from_this(), key.second});
    return ++launches_ << 32 | entry->second;
  }

  // A print is its message, with no exception.
  Failure spell_out(uint64_t token, uint64_t thread, uint64_t site, const uint64_t* values) {
    const std::lock_guard lock(mutex_);
    const size_t index = static_cast<uint32_t>(token) - size_t{1};
    if (index >= origins_.size() || site >= origins_[index].plan->sites.size()) {
      throw Error("a kernel wrote outside its arrays; turn `config.check_bounds` on to find it");
    }
    const Origin& origin = origins_[index];
    return failure_at(origin.plan->sites[site], values,
                      locate_thread(*origin.plan, origin.extents.data(), thread));
  }

 private:
  using Extents = std::array<uint64_t, kMaxRank>;
  using Key = std::pair<const Plan*, Extents>;
  struct Origin {
    std::shared_ptr<const Plan> plan;
    Extents extents;
  };

  std::mutex mutex_;
  std::map<Key, uint32_t> numbers_;
  std::vector<Origin> origins_;
  uint64_t launches_ = 0;
};

void write_prints(std::vector<uint64_t> words) {
  enum { kToken, kThread, kSite, kCount, kValues };
  const size_t end = words.size();
  words.resize(end + kValues + kSiteValues);  // So that a damaged record cannot lead outside.
  std::vector<const uint64_t*> records;
  for (size_t at = 0; at < end && words[at + kToken] != 0;) {
    records.push_back(&words[at]);
    at += kValues + std::min<uint64_t>(words[at + kCount], kSiteValues);
  }
  for (auto first = records.begin(), last = first; first != records.end(); first = last) {
    while (last != records.end() && (*last)[kToken] == (*first)[kToken]) ++last;
    std::stable_sort(first, last, [](auto a, auto b) { return a[kThread] < b[kThread]; });
  }
  std::string text;
  for (const uint64_t* record : records) {
    text += Origins::all()
                .spell_out(record[kToken], record[kThread], record[kSite], record + kValues)
                .message;
  }
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

struct Contents {
  Status status;
  uint64_t flag;
};

Contents fetch(Device& device, cu::Stream stream, cu::Address status, Flag flag = {}) {
  const Mailbox mailbox(device);
  Contents& contents = mailbox.as<Contents>() = {};
  if (status) copy(address_of(&contents.status), status, sizeof(Status), stream);
  if (flag.address) copy(address_of(&contents.flag), flag.address, flag.bytes, stream);
  TREADLE_CU(cuStreamSynchronize, stream);
  return contents;
}

// The stream must be idle.
std::vector<uint64_t> take_prints(const Status& status, cu::Address address, cu::Stream stream) {
  std::vector<uint64_t> words(std::min<uint64_t>(status.printed, kPrintBytes / 8));
  if (words.empty()) return words;
  copy(address_of(words.data()), address + kStatusBytes, 8 * words.size(), stream);
  fill(address + offsetof(Status, printed), 0, sizeof status.printed, stream);
  TREADLE_CU(cuStreamSynchronize, stream);
  return words;
}

std::optional<Failure> deliver(const Status& status, std::vector<uint64_t> prints) {
  if (!prints.empty()) write_prints(std::move(prints));
  if (status.printed > kPrintBytes / 8) {
    std::fputs(
        "Treadle: some prints were dropped, as the GPU's buffer was full; print less, or "
        "synchronize more often\n",
        stderr);
  }
  if (status.token == 0) return std::nullopt;
  return Origins::all().spell_out(status.token, status.thread, status.site, status.values);
}

std::optional<Failure> settle(Device& device) {
  free_postponed();
  const cu::Address* address = device.status.peek();
  if (!address) return std::nullopt;
  const Status glimpse = fetch(device, device.errands(), *address).status;
  if (glimpse.token == 0 && glimpse.printed == 0) return std::nullopt;

  // Other streams may be in the middle of writing it.
  std::unique_lock lock(device.status_mutex);
  const cu::Stream last = after_all_streams(device);
  const Status status = fetch(device, last, *address).status;
  std::vector<uint64_t> prints = take_prints(status, *address, last);
  fill(*address, 0, sizeof(Status), last);
  TREADLE_CU(cuStreamSynchronize, last);
  lock.unlock();
  return deliver(status, std::move(prints));
}

[[noreturn]] void refuse_to_wait() {
  throw Error("nothing can wait for a stream that is being captured; end the capture first");
}

}  // namespace

Outcome await_outcome(Device& device, cu::Stream stream, cu::Address status, Flag flag) {
  const Contents found = fetch(device, stream, status, flag);
  return {deliver(found.status, take_prints(found.status, status, stream)), found.flag != 0};
}

cu::Address shared_status(Device& device) {
  return device.status.get([&] { return device.allocate_now(kStatusBytes + kPrintBytes, true); });
}

uint64_t make_token(const Plan& plan, const uint64_t* extents) {
  return Origins::all().token(plan, extents);
}

std::optional<Failure> synchronize(Device& device) {
  const Scope scope(device);
  if (is_any_capturing(device)) refuse_to_wait();
  TREADLE_CU(cuStreamSynchronize, after_all_streams(device));
  return settle(device);
}

std::optional<Failure> synchronize(Stream& stream) {
  const Scope scope(stream.device);
  if (stream.is_capturing()) refuse_to_wait();
  TREADLE_CU(cuStreamSynchronize, stream.current);
  return settle(stream.device);
}

std::optional<Failure> synchronize(Event& event) {
  const Scope scope(event.device);
  TREADLE_CU(cuEventSynchronize, event.handle);
  return settle(event.device);
}

}  // namespace treadle::cuda
