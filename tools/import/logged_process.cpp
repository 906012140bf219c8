#include "tools/import/logged_process.h"

#include <utility>

#include "tools/import/log_text.h"
#include "tracer/bad_input.h"
#include "tracer/system/small_files.h"
#include "tracer/text.h"

namespace hipsentry {
namespace {

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> choices) {
  return std::find(choices.begin(), choices.end(), name) != choices.end();
}

std::optional<MemoryKind> allocated_kind(std::string_view name) {
  if (is_one_of(name, {"hipMalloc", "hipExtMallocWithFlags", "hipMallocPitch"})) return MemoryKind::kDevice;
  if (is_one_of(name, {"hipHostMalloc", "hipHostAlloc", "hipMallocHost"})) return MemoryKind::kHost;
  if (is_one_of(name, {"hipMallocAsync", "hipMallocFromPoolAsync"})) return MemoryKind::kPool;
  return name == "hipMallocManaged" ? std::optional(MemoryKind::kManaged) : std::nullopt;
}

std::vector<std::string> split_arguments(std::string_view list) {
  std::vector<std::string> arguments;
  for (size_t comma = list.find(", "); comma != std::string_view::npos; comma = list.find(", ")) {
    arguments.emplace_back(list.substr(0, comma));
    list.remove_prefix(comma + 2);
  }
  arguments.emplace_back(list);
  return arguments;
}

/// The log has an error's name, but not its number.
std::optional<Error> error_in(std::string_view result) {
  const std::string_view name = result.substr(0, result.find_first_of(" :"));
  if (name == "hipSuccess") return std::nullopt;
  if (name == "hipErrorOutOfMemory") return Error{2, Name(name), Cause::kOutOfMemory};
  if (name == "hipErrorInvalidValue") return Error{1, Name(name), Cause::kInvalidValue};
  if (name == "hipErrorIllegalAddress") return Error{700, Name(name), Cause::kGpuFailed};
  if (name == "hipErrorLaunchFailure") return Error{719, Name(name), Cause::kLaunchFailed};
  return Error{-1, Name(name)};
}

}  // namespace

uint64_t LoggedProcess::Pending::number(size_t index) const {
  return index < arguments.size() ? leading_number(arguments[index]).value_or(0) : 0;
}

Address LoggedProcess::Pending::address(size_t index) const {
  return {index < arguments.size() ? hex_after(arguments[index], "0x").value_or(0) : 0};
}

Handle LoggedProcess::Pending::stream() const {
  for (const std::string& argument : arguments) {
    if (const auto stream = hex_after(argument, "stream:")) return Handle{*stream};
  }
  return kNullStream;
}

LoggedProcess::LoggedProcess(const std::string& folder, Header header)
    : writer_(folder, std::move(header), uint64_t{1} << 50, dictionary_, checker_,
              [](const std::string& problem) { throw BadInput("cannot write the trace: " + problem); }) {}

uint64_t LoggedProcess::emit(std::string_view api, Event event, const LogPlace& place) {
  // The event's "stack" is its line of the log. In a huge log, only what a finding can point at keeps one.
  constexpr size_t kMostPlaces = 1 << 20;
  const bool essential = std::holds_alternative<Alloc>(event) || std::holds_alternative<Free>(event) ||
                         std::holds_alternative<Fault>(event);
  const auto* result = std::get_if<Return>(&event);
  StackId stack{};
  if (place.line > 0 && (result == nullptr || result->error) &&
      (essential || dictionary_.stacks.size() < kMostPlaces)) {
    const Source source{api.empty() ? "fault" : std::string(api), place.file, static_cast<uint32_t>(place.line)};
    stack = dictionary_.stacks.add({.frames = {dictionary_.frames.add({.sources = {source}})}});
  }
  const Record record{{checker_.model().summary.last.seq + 1, time_, Name(api), stack}, caller_, std::move(event)};
  writer_.write(record);
  checker_.check(record);
  return record.site.seq;
}

bool LoggedProcess::read_plugin_line(std::string_view line, const LogPlace& place) {
  const auto size = decimal_after(line, "Allocated ");
  const auto allocated = size ? hex_after(line, " bytes at") : std::nullopt;
  const auto freed =
      after(line, "Attempted to free NULL pointer") ? std::optional<uint64_t>(0) : hex_after(line, "Freeing memory at");
  const bool empty = decimal_after(line, "Invalid allocation size:") == 0;
  if (!allocated && !freed && !empty) return false;
  if (has_api_lines_) return true;  // The runtime's own log has the same calls.
  if (freed) {
    emit("free", Return{emit("free", Free{{*freed}}, place)}, place);
  } else {
    emit("allocate", Alloc{{allocated.value_or(0)}, empty ? 0 : *size, MemoryKind::kHost}, place);
  }
  return true;
}

bool LoggedProcess::read_runtime_line(std::string_view line, const LogPlace& place) {
  const size_t unit = line.find(" us:");
  if (unit == std::string_view::npos || line.substr(0, unit).find("pp") == std::string_view::npos) return false;
  if (const auto microsecond = leading_number(line.substr(line.rfind(' ', unit - 1) + 1))) {
    constexpr uint64_t kLongestLog = uint64_t{1} << 50;
    if (!first_microsecond_) first_microsecond_ = microsecond;
    if (*microsecond - *first_microsecond_ < kLongestLog)
      time_ = std::max(time_, static_cast<int64_t>(*microsecond - *first_microsecond_) * 1000);
  }
  line.remove_prefix(unit + 4);
  const auto thread = after(line, "tid:") ? hex_after(line, "tid:") : hex_after(line.substr(0, 32), ": [");
  caller_.tid = static_cast<uint32_t>(thread.value_or(0) >> 12) | 1;
  if (read_launch_detail(line)) return true;
  for (const std::string_view where : {"device", "host"}) {
    if (const auto address = hex_after(line, "Allocate hsa " + std::string(where) + " memory")) {
      return emit("", DriverAlloc{{*address}, hex_after(line, "size").value_or(0), where == "host"}, place) != 0;
    }
  }
  if (const auto address = hex_after(line, "Free hsa memory")) return emit("", DriverFree{{*address}}, place) != 0;

  const size_t start = line.find(" hip");
  const size_t stop = line.find_first_of(" :(", start + 1);
  if (start == std::string_view::npos || stop == std::string_view::npos) return false;
  const std::string_view name = line.substr(start + 1, stop - start - 1);
  if (line.substr(stop).starts_with(": Returned ")) {
    end(name, *after(line, ": Returned "));
  } else if (line.substr(stop).starts_with(" (") && line.rfind(')') != std::string_view::npos &&
             line.rfind(')') > stop) {
    if (!std::exchange(has_api_lines_, true) && !thread)
      emit("", Notice{"the log has no thread ids, so pairing calls with their returns is a guess"}, {});
    begin({std::string(name), split_arguments(*after(line.substr(stop, line.rfind(')') - stop), "(")), place});
  } else {
    return false;
  }
  return true;
}

bool LoggedProcess::read_launch_detail(std::string_view line) {
  const auto call = pending_.find(caller_.tid);
  if (call == pending_.end() || !call->second.launch) return false;
  Launch& launch = *call->second.launch;
  if (const auto name = after(line, "ShaderName :"); name && !name->starts_with("__amd_rocclr_")) {
    const auto [kernel, fresh] = kernels_.try_emplace(abbreviate(std::string(*name), kPageSize));
    if (fresh) kernel->second = dictionary_.kernels.add({.name = kernel->first});
    launch.kernel = kernel->second;
    return true;
  }
  const auto index = decimal_after(line, " Arg");
  const auto pointer = hex_after(line, "= ptr:");
  if (!index || !pointer || launch.args.size() > kPageSize) return false;
  launch.opaque = false;
  launch.args.push_back(
      {static_cast<uint32_t>(*index), {*pointer}, misses_addresses_ ? std::optional(Passing::kWord) : std::nullopt});
  return true;
}

std::optional<Event> LoggedProcess::event_before(const Pending& call) {
  const std::string_view name = call.name;
  const bool async = name.ends_with("Async");
  if (is_one_of(name, {"hipFree", "hipHostFree", "hipFreeHost", "hipFreeAsync"})) {
    const bool unsure =
        misses_addresses_ && !call.address(0).is_null() && checker_.model().blocks.live_at(call.address(0)) == nullptr;
    return unsure ? std::nullopt
                  : std::optional<Event>(Free{call.address(0), async ? std::optional(call.stream()) : std::nullopt});
  }
  if (is_one_of(name, {"hipMemset", "hipMemsetAsync"}) && call.arguments.size() >= 3) {
    return Fill{{call.address(0), call.number(2), misses_addresses_},
                static_cast<uint32_t>(call.number(1) & 0xff) * 0x01010101,
                call.stream(),
                async};
  }
  if (is_one_of(name, {"hipMemcpy", "hipMemcpyAsync", "hipMemcpyWithStream"}) && call.arguments.size() >= 4) {
    const std::string& kind = call.arguments[3];
    return Copy{Operand{call.address(0), call.number(2), misses_addresses_ || !after(kind, "ToDevice")},
                Operand{call.address(1), call.number(2), misses_addresses_ || !after(kind, "DeviceTo")}, call.stream(),
                async};
  }
  if (name == "hipDeviceSynchronize") return Sync{Scope::kDevice};
  if (name == "hipStreamSynchronize") return Sync{Scope::kStream, call.stream()};
  if (name == "hipDeviceReset") return DeviceReset{};
  return std::nullopt;
}

void LoggedProcess::begin(Pending call) {
  Pending& slot = pending_[caller_.tid];
  flush_launch(slot);
  if (after(call.name, "Launch") && after(call.name, "Kernel"))
    call.launch = Launch{.stream = call.stream(), .opaque = true};
  if (std::optional<Event> event = event_before(call)) {
    call.awaits_return = awaits_return(*event);
    call.seq = emit(call.name, std::move(*event), call.place);
  }
  slot = std::move(call);
}

void LoggedProcess::flush_launch(Pending& call) {
  if (call.launch) call.seq = emit(call.name, *std::exchange(call.launch, std::nullopt), call.place);
}

void LoggedProcess::end(std::string_view name, std::string_view result) {
  const auto found = pending_.find(caller_.tid);
  if (found == pending_.end() || found->second.name != name) {
    // The log may start inside a call, and HIP 5.2 never logs the start of its first.
    if (const auto address = allocated_kind(name) ? hex_after(result, ": 0x") : std::nullopt) {
      emit(name, Alloc{{*address}, 1, MemoryKind::kGlobal}, {});
      emit("",
           Notice{"the log lacks the start of a " + std::string(name) +
                  ", so that block's size is not known and it is not checked"},
           {});
    }
    return;
  }
  Pending call = std::move(pending_.extract(found).mapped());
  const std::optional<Error> error = error_in(result);
  flush_launch(call);
  if (const auto kind = allocated_kind(name)) return end_allocation(call, *kind, result, error);
  if (!error && is_one_of(name, {"hipMemAddressReserve", "hipMalloc3D", "hipIpcOpenMemHandle", "hipHostRegister"})) {
    end_allocation(call, MemoryKind::kImported, "", error);
  }
  const bool answer =
      error && (error->name.text() == "hipErrorNotReady" || after(name, "LastError") || after(name, "PointerGet"));
  if (call.awaits_return || (error && !answer)) emit(name, Return{call.seq, error}, call.place);
}

void LoggedProcess::end_allocation(const Pending& call, MemoryKind kind, std::string_view result,
                                   const std::optional<Error>& error) {
  const uint64_t size = call.name == "hipMallocPitch" ? round_up(call.number(2), 256) * call.number(3) : call.number(1);
  const auto address = hex_after(result, ": 0x");
  if (!address && !error && (size > 0 || kind == MemoryKind::kImported)) {
    if (!std::exchange(misses_addresses_, true)) {
      emit("",
           Notice{"the log does not give the address from " + call.name +
                  ", so later uses of freed memory are only evidence"},
           {});
    }
    return;
  }
  // Stream order is not read from logs, so a pool's blocks count as plain ones.
  emit(call.name,
       Alloc{.address = {error ? 0 : address.value_or(0)},
             .size = size,
             .kind = kind == MemoryKind::kPool ? MemoryKind::kDevice : kind,
             .error = error},
       call.place);
}

void LoggedProcess::add_fault(Fault fault, const LogPlace& place) {
  for (auto& [thread, call] : pending_) flush_launch(call);
  // One fault is often reported by the runtime, the framework and the kernel.
  if (last_fault_ && fault.no_address) fault.address = *last_fault_;
  fault.addendum = last_fault_ == fault.address.page();
  last_fault_ = fault.address.page();
  emit("", std::move(fault), place);
}

void LoggedProcess::finish() {
  for (auto& [thread, call] : pending_) flush_launch(call);
  writer_.trim();
}

}  // namespace hipsentry
