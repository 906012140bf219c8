#include "tools/import/logged_process.h"

#include <utility>

#include "tools/import/log_text.h"
#include "tracer/base/text.h"
#include "tracer/system/small_files.h"

namespace hipsentry {
namespace {

std::optional<MemoryKind> allocated_kind(std::string_view name) {
  if (is_one_of(name, names("hipMalloc", "hipExtMallocWithFlags", "hipMallocPitch"))) return MemoryKind::kDevice;
  if (is_one_of(name, names("hipHostMalloc", "hipHostAlloc", "hipMallocHost"))) return MemoryKind::kHost;
  if (is_one_of(name, names("hipMallocAsync", "hipMallocFromPoolAsync"))) return MemoryKind::kPool;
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

bool LoggedProcess::read_plugin_line(std::string_view line, const LogPlace& place) {
  const auto size = decimal_after(line, "Allocated ");
  const auto allocated = size ? hex_after(line, " bytes at") : std::nullopt;
  const auto freed =
      after(line, "Attempted to free NULL pointer") ? std::optional<uint64_t>(0) : hex_after(line, "Freeing memory at");
  const bool empty = decimal_after(line, "Invalid allocation size:") == 0;
  if (!allocated && !freed && !empty) return false;
  if (has_api_lines_) return true;  // The runtime's own log has the same calls.
  if (freed) {
    trace_.emit("free", Return{trace_.emit("free", Free{{*freed}}, place)}, place);
  } else {
    trace_.emit("allocate", Alloc{{allocated.value_or(0)}, empty ? 0 : *size, MemoryKind::kHost}, place);
  }
  return true;
}

bool LoggedProcess::read_runtime_line(std::string_view line, const LogPlace& place) {
  const size_t unit = line.find(" us:");
  if (unit == std::string_view::npos || line.substr(0, unit).find("pp") == std::string_view::npos) return false;
  if (const auto microsecond = microsecond_of(line)) {
    constexpr uint64_t kLongestLog = uint64_t{1} << 50;
    if (!first_microsecond_) first_microsecond_ = microsecond;
    if (*microsecond - *first_microsecond_ < kLongestLog)
      trace_.time = std::max(trace_.time, static_cast<int64_t>(*microsecond - *first_microsecond_) * 1000);
  }
  line.remove_prefix(unit + 4);
  const auto thread = after(line, "tid:") ? hex_after(line, "tid:") : hex_after(line.substr(0, 32), ": [");
  trace_.caller.tid = static_cast<uint32_t>(thread.value_or(0) >> 12) | 1;
  if (read_launch_detail(line, place)) return true;
  for (const std::string_view where : {"device", "host"}) {
    if (const auto address = hex_after(line, "Allocate hsa " + std::string(where) + " memory")) {
      return trace_.emit("", DriverAlloc{{*address}, hex_after(line, "size").value_or(0), where == "host"}, place) != 0;
    }
  }
  if (const auto address = hex_after(line, "Free hsa memory"))
    return trace_.emit("", DriverFree{{*address}}, place) != 0;

  const size_t start = line.find(" hip");
  const size_t stop = line.find_first_of(" :(", start + 1);
  if (start == std::string_view::npos || stop == std::string_view::npos) return false;
  const std::string_view name = line.substr(start + 1, stop - start - 1);
  if (line.substr(stop).starts_with(": Returned ")) {
    end(name, *after(line, ": Returned "));
  } else if (line.substr(stop).starts_with(" (") && line.rfind(')') != std::string_view::npos &&
             line.rfind(')') > stop) {
    if (!std::exchange(has_api_lines_, true) && !thread)
      trace_.emit("", Notice{"the log has no thread ids, so pairing calls with their returns is a guess"}, {});
    begin({std::string(name), split_arguments(*after(line.substr(stop, line.rfind(')') - stop), "(")), place});
  } else {
    return false;
  }
  return true;
}

bool LoggedProcess::read_launch_detail(std::string_view line, const LogPlace& place) {
  const std::optional<std::string_view> name = after(line, "ShaderName :");
  if (!name && !(decimal_after(line, " Arg") && hex_after(line, "= ptr:"))) return false;
  // A log's tail may start inside a launch, and a log mask may leave the calls out.
  Pending& call = pending_[trace_.caller.tid];
  if (call.name.empty() && call.launch && call.launch->kernel != KernelId{}) flush_launch(call);
  if (call.name.empty() && !call.launch) call = {.place = place, .launch = Launch{.opaque = true}};
  if (!call.launch) return true;
  if (!name) {
    read_argument(line, place, call);
  } else if (!name->starts_with("__amd_rocclr_")) {
    call.launch->kernel = trace_.kernel(*name, call.parameters);
  } else if (call.name.empty()) {
    call.launch.reset();
  }
  return true;
}

/// "Arg1: float* scales = ptr:0x1000 obj:[0x1000-0x2000]". The range is that of a live block.
void LoggedProcess::read_argument(std::string_view line, const LogPlace& place, Pending& call) {
  constexpr uint64_t kMostArguments = 1024;
  const uint64_t index = *decimal_after(line, " Arg");
  const Address pointer{*hex_after(line, "= ptr:")};
  if (index >= kMostArguments || call.launch->args.size() >= kMostArguments) return;
  const std::string_view ends = after(line, "obj:[").value_or("");
  const Address start{leading_hex(ends).value_or(0)};
  const Address end{after(ends, "]") ? hex_after(ends, "-").value_or(0) : 0};
  const bool is_live = start <= pointer && pointer < end && !start.is_null();
  if (is_live && trace_.model().blocks.first_live_in({start, end - start}) == nullptr)
    trace_.emit("", Alloc{start, end - start}, place);

  const std::string_view before = line.substr(0, line.find(" = ptr:"));
  const std::string_view name = before.substr(before.find_last_of(" *:") + 1);
  call.parameters.resize(std::max<size_t>(call.parameters.size(), index + 1));
  call.parameters[index] = quote(name);
  call.launch->opaque = false;
  call.launch->args.push_back({static_cast<uint32_t>(index), pointer,
                               misses_addresses_ && !is_live ? std::optional(Passing::kWord) : std::nullopt});
}

std::optional<Event> LoggedProcess::event_before(const Pending& call) {
  const std::string_view name = call.name;
  const bool async = name.ends_with("Async");
  if (is_one_of(name, names("hipFree", "hipHostFree", "hipFreeHost", "hipFreeAsync"))) {
    const bool unsure =
        misses_addresses_ && !call.address(0).is_null() && trace_.model().blocks.live_at(call.address(0)) == nullptr;
    return unsure ? std::nullopt
                  : std::optional<Event>(Free{call.address(0), async ? std::optional(call.stream()) : std::nullopt});
  }
  if (is_one_of(name, names("hipMemset", "hipMemsetAsync")) && call.arguments.size() >= 3) {
    return Fill{{call.address(0), call.number(2), misses_addresses_},
                static_cast<uint32_t>(call.number(1) & 0xff) * 0x01010101,
                call.stream(),
                async};
  }
  if (is_one_of(name, names("hipMemcpy", "hipMemcpyAsync", "hipMemcpyWithStream")) && call.arguments.size() >= 4) {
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
  Pending& slot = pending_[trace_.caller.tid];
  flush_launch(slot);
  if (after(call.name, "Launch") && after(call.name, "Kernel"))
    call.launch = Launch{.stream = call.stream(), .opaque = true};
  if (std::optional<Event> event = event_before(call)) {
    call.awaits_return = awaits_return(*event);
    call.seq = trace_.emit(call.name, std::move(*event), call.place);
  }
  slot = std::move(call);
}

void LoggedProcess::flush_launch(Pending& call) {
  if (call.launch)
    call.seq =
        trace_.emit(call.name.empty() ? "a launch" : call.name, *std::exchange(call.launch, std::nullopt), call.place);
}

void LoggedProcess::flush_launches() {
  for (auto& [thread, call] : pending_) flush_launch(call);
}

void LoggedProcess::end(std::string_view name, std::string_view result) {
  const auto found = pending_.find(trace_.caller.tid);
  if (found == pending_.end() || found->second.name != name) {
    // The log may start inside a call, and HIP 5.2 never logs the start of its first.
    if (const auto address = allocated_kind(name) ? hex_after(result, ": 0x") : std::nullopt) {
      trace_.emit(name, Alloc{{*address}, 1, MemoryKind::kGlobal}, {});
      trace_.emit("",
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
  if (!error &&
      is_one_of(name, names("hipMemAddressReserve", "hipMalloc3D", "hipIpcOpenMemHandle", "hipHostRegister"))) {
    end_allocation(call, MemoryKind::kImported, "", error);
  }
  const bool answer =
      error && (error->name.text() == "hipErrorNotReady" || after(name, "LastError") || after(name, "PointerGet"));
  if (call.awaits_return || (error && !answer)) trace_.emit(name, Return{call.seq, error}, call.place);
}

void LoggedProcess::end_allocation(const Pending& call, MemoryKind kind, std::string_view result,
                                   const std::optional<Error>& error) {
  const uint64_t size = call.name == "hipMallocPitch" ? round_up(call.number(2), 256) * call.number(3) : call.number(1);
  const auto address = hex_after(result, ": 0x");
  if (!address && !error && (size > 0 || kind == MemoryKind::kImported)) {
    return miss_a_call("the log does not give the address from " + call.name);
  }
  // Stream order is not read from logs, so a pool's blocks count as plain ones.
  trace_.emit(call.name,
              Alloc{.address = {error ? 0 : address.value_or(0)},
                    .size = size,
                    .kind = kind == MemoryKind::kPool ? MemoryKind::kDevice : kind,
                    .error = error},
              call.place);
}

void LoggedProcess::miss_a_call(const std::string& reason) {
  if (!std::exchange(misses_addresses_, true))
    trace_.emit("", Notice{reason + ", so later uses of freed memory are only evidence"}, {});
}

void LoggedProcess::add(Event event, const LogPlace& place, const PythonLines& python) {
  flush_launches();
  trace_.emit("", std::move(event), place, python);
}

void LoggedProcess::finish(const std::vector<Fact>& facts) {
  flush_launches();
  trace_.finish(facts);
}

}  // namespace hipsentry
