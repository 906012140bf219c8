#include "tools/repro/source.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tracer/base/text.h"
#include "tracer/report/places.h"

namespace hipsentry {
namespace {

constexpr std::string_view kStart = R"(#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>

// A failure is printed, and the program goes on, as the recorded one did.
#define CHECK(call) \
  if (const hipError_t error = (call)) std::printf("%s: %s\n", #call, hipGetErrorName(error))
)";

constexpr std::string_view kTouchKernel = R"(
// Stands in for the program's kernel.
__global__ void touch(char* address) { (void)*(volatile char*)address; }
)";

constexpr std::string_view kWriteKernel = R"(
// Stands in for the program's kernel. With __restrict__, the code object says that it writes.
__global__ void write_to(char* __restrict__ address) { *address = 0; }
)";

constexpr std::string_view kPinnedFunction = R"(
void* pinned(size_t size) {
  void* memory = nullptr;
  CHECK(hipHostMalloc(&memory, size, hipHostMallocDefault));
  return memory;
}
)";

constexpr std::string_view kTensorCalls = R"(
// The framework's allocator hands out pieces of a block. These tell hipsentry about them, if it is there.
extern "C" __attribute__((weak)) void hipsentry_pool_alloc(const void* piece, size_t size);
extern "C" __attribute__((weak)) void hipsentry_pool_free(const void* piece);
)";

constexpr std::string_view kPropertiesFunction = R"(
const hipMemAllocationProp* on_device(int device) {
#if HIP_VERSION >= 50400000
  static hipMemAllocationProp properties{};
#else  // The runtimes that have virtual memory expect the newer layout.
  static struct { hipMemAllocationType type; int handle_type; hipMemLocation location; char rest[16]; } properties{};
#endif
  properties.type = hipMemAllocationTypePinned;
  properties.location = {hipMemLocationTypeDevice, device};
  return (const hipMemAllocationProp*)&properties;
}
)";

constexpr std::string_view kAccessFunction = R"(
const hipMemAccessDesc* access_for(int device, hipMemAccessFlags flags) {
  static hipMemAccessDesc access;
  return &(access = {{hipMemLocationTypeDevice, device}, flags});
}
)";

/// Text that can stand in a // comment: no line break, and no backslash or trigraph to continue the line.
std::string comment(std::string_view text) {
  std::string safe = abbreviate(printable(text), 400);
  std::replace_if(
      safe.begin(), safe.end(), [](char letter) { return letter == '\\' || letter == '?'; }, '_');
  return safe;
}

class Writer {
 public:
  Writer(const Script& script, const Dictionary& dictionary) : dictionary_(dictionary), names_(script.variables) {
    for (const Step& step : script.steps) write(step);
    if (script.steps.empty() || script.steps.back().function != "hipDeviceSynchronize")
      body += "  CHECK(hipDeviceSynchronize());\n";
  }

  std::string body;

 private:
  std::string declare(const Value& value) {
    const std::string_view noun = value.text == "char*"         ? "memory"
                                  : value.text == "hipStream_t" ? "stream"
                                  : value.text == "hipEvent_t"  ? "event"
                                                                : "handle";
    names_[value.number] = fmt::format("{}{}", noun, ++counts_[noun]);
    body += fmt::format("  {} {} = {{}};\n", value.text, names_[value.number]);
    return (value.text == "char*" ? "(void**)&" : "&") + names_[value.number];
  }

  std::string expression(const Value& value) {
    constexpr auto kFlags = names("None", "Read", "None", "ReadWrite");
    constexpr uint64_t kMebibyte = 1 << 20;
    switch (value.form) {
      case Value::Form::kResult:
        return declare(value);
      case Value::Form::kVariable:
        return value.offset == 0 ? names_[value.number]
                                 : fmt::format("{} + {}", names_[value.number], hex(value.offset));
      case Value::Form::kHostBuffer:
        return fmt::format("std::calloc({}, 1)", value.number);
      case Value::Form::kPinnedBuffer:
        return fmt::format("pinned({})", value.number);
      case Value::Form::kProperties:
        return fmt::format("on_device({})", value.number);
      case Value::Form::kAccess:
        return fmt::format("access_for({}, hipMemAccessFlagsProt{})", value.number, kFlags.at(value.offset));
      case Value::Form::kCallback:
        return "[](hipStream_t, hipError_t, void*) {}";
      default:
        if (!value.text.empty()) return std::string(value.text);
        return value.number > 0 && value.number % kMebibyte == 0 ? fmt::format("{}ull << 20", value.number / kMebibyte)
                                                                 : fmt::to_string(value.number);
    }
  }

  void write(const Step& step) {
    std::vector<std::string> arguments;
    arguments.reserve(step.arguments.size());
    for (const Value& value : step.arguments) arguments.push_back(expression(value));
    std::string call = fmt::format("{}({})", step.function, fmt::join(arguments, ", "));
    if (step.function == kTouch || step.function == kWrite) {
      call = fmt::format("{}<<<1, 1, 0, {}>>>({})", step.function, arguments[0], arguments[1]);
    } else {
      call = step.function == kTensorAlloc || step.function == kTensorFree
                 ? fmt::format("if ({}) {}", step.function, call)
                 : fmt::format("CHECK({})", call);
    }
    std::vector<std::string> notes;
    if (step.kernel != KernelId{}) notes.push_back(dictionary_.kernel_name(step.kernel));
    for (const Place& place : folded(places_of(dictionary_, step.site.stack), 1)) notes.push_back(place.where());
    if (step.error) notes.push_back(fmt::format("failed with {}", step.error->name.text()));
    body += fmt::format("  {};{}{}\n", call, notes.empty() ? "" : "  // ",
                        comment(fmt::format("{}", fmt::join(notes, ", "))));
  }

  const Dictionary& dictionary_;
  std::vector<std::string> names_;
  std::map<std::string_view, int> counts_;
};

}  // namespace

std::string source_of(const Script& script, const Finding& finding, const Dictionary& dictionary) {
  std::string source =
      fmt::format("// Made by hipsentry repro, from a {}:\n// {}\n//\n// Build with: hipcc -g THIS_FILE -o repro\n{}",
                  name_of(finding.kind), comment(finding.message), kStart);
  for (const auto& [function, support] :
       {std::pair{kTouch, kTouchKernel}, std::pair{kWrite, kWriteKernel}, std::pair{kTensorAlloc, kTensorCalls},
        std::pair{std::string_view("hipMemCreate"), kPropertiesFunction},
        std::pair{std::string_view("hipMemSetAccess"), kAccessFunction}}) {
    const auto uses = [name = function](const Step& step) { return step.function == name; };
    if (std::any_of(script.steps.begin(), script.steps.end(), uses)) source += support;
  }
  const auto has_pinned = [](const Step& step) {
    return std::any_of(step.arguments.begin(), step.arguments.end(),
                       [](const Value& one) { return one.form == Value::Form::kPinnedBuffer; });
  };
  if (std::any_of(script.steps.begin(), script.steps.end(), has_pinned)) source += kPinnedFunction;
  return source + "\nint main() {\n" + Writer(script, dictionary).body + "}\n";
}

}  // namespace hipsentry
