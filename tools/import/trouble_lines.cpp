#include "tools/import/trouble_lines.h"

#include "tools/import/log_text.h"
#include "tracer/base/text.h"

namespace hipsentry {
namespace {

std::optional<uint64_t> size_after(std::string_view line, std::string_view marker) {
  return leading_size(after(line, marker).value_or(""));
}

/// The marker follows the two words of a size.
std::optional<uint64_t> size_before(std::string_view line, std::string_view marker) {
  const size_t end = line.find(marker);
  if (end == std::string_view::npos) return std::nullopt;
  const std::string_view number_and_before = line.substr(0, line.substr(0, end).rfind(' '));
  return leading_size(line.substr(number_and_before.find_last_of(" (") + 1));
}

AllocatorFull read_pytorchs_message(std::string_view line) {
  AllocatorFull full{
      .allocator = "PyTorch", .size = size_after(line, "Tried to allocate"), .cap = size_before(line, " allowed;")};
  if (after(line, " total capacity;")) {
    full.total = size_before(line, " total capacity;");
    full.free = size_before(line, " free;");
    full.allocated = size_before(line, " already allocated");
    const std::optional<uint64_t> reserved = size_before(line, " reserved in total");
    if (reserved && full.allocated) full.cached = *reserved - std::min(*reserved, *full.allocated);
    return full;
  }
  full.total = size_before(line, " of which ");
  full.free = size_before(line, " is free");
  full.allocated = size_before(line, " is allocated by PyTorch");
  full.cached = size_before(line, " is reserved by PyTorch");
  return full;
}

/// From the first of the signs on.
std::optional<std::string> quote_from(std::string_view line, std::span<const std::string_view> signs) {
  size_t first = std::string_view::npos;
  for (const std::string_view sign : signs) first = std::min(first, line.find(sign));
  return first != std::string_view::npos ? std::optional(quote(line.substr(first))) : std::nullopt;
}

}  // namespace

std::optional<AllocatorFull> read_out_of_memory_line(std::string_view line) {
  if (contains_any(line, names("HIP out of memory", "CUDA out of memory"))) return read_pytorchs_message(line);
  if (after(line, "would exceed allowed memory. (out of memory)")) return AllocatorFull{"PyTorch"};
  if (after(line, "Malloc failed: out of memory")) return AllocatorFull{"ggml", size_after(line, "allocating")};
  if (contains_any(line, names("failed to allocate ROCm", "failed to allocate CUDA")))
    return AllocatorFull{"ggml", decimal_after(line, "buffer of size")};
  if (after(line, "ROCm error: out of memory")) return AllocatorFull{"ggml"};
  if (after(line, "HSA_STATUS_ERROR_OUT_OF_RESOURCES"))
    return AllocatorFull{.allocator = AllocatorFull::kQueue, .free = size_after(line, "Available Free mem :")};
  if (contains_any(line, names("HIP error: out of memory", "CUDA error: out of memory", "hipMemCreate: out of memory")))
    return AllocatorFull{"the runtime"};
  return std::nullopt;
}

std::optional<Trouble> read_trouble_line(std::string_view line) {
  using enum Trouble::What;
  constexpr auto kHangs =
      names("HW Exception by GPU", "GPU reset begin", "GPU reset succeeded", "VRAM is lost", "MES failed to resp",
            "MES(", "MES might be in unrecoverable", "qcm fence wait loop timeout", "Queue preemption time out");
  constexpr auto kFailedCalls =
      names("HIP error:", "ROCm error:", "HIP failure '", "invalid device function", "hipErrorNoBinaryForGpu",
            "No compatible code objects", "rocBLAS error:", "rocblaslt error:", "hostcall not supported",
            "Failed to create memory for IPC", "hipIpcGetMemHandle failed");
  if (const auto text = quote_from(line, kHangs);
      text && (!text->starts_with("MES(") || after(*text, "failed to resp")))
    return Trouble{kGpuHang, *text};
  if (const auto text = quote_from(line, names("ring "));
      text && contains_any(*text, names(" timeout, signaled", " timeout, last signaled")))
    return Trouble{kGpuHang, *text};
  if (const auto text = quote_from(line, names("Watchdog caught collective operation timeout")))
    return Trouble{kCollectiveTimeout, *text};
  if (const auto text = quote_from(line, names("Memory critical error by agent", "Fail freeing local memory")))
    return Trouble{kFailedFree, *text};
  if (const auto text = quote_from(line, kFailedCalls)) return Trouble{kFailedCall, *text};
  return std::nullopt;
}

}  // namespace hipsentry
