#include "tools/import/fault_lines.h"

#include "tools/import/log_text.h"
#include "tools/import/speaker.h"
#include "tracer/base/text.h"

namespace hipsentry {
namespace {

/// A short address counts only if its line goes on as the runtime's does.
Fault fault_at(std::string_view text) {
  const std::string_view number = text.substr(0, text.find_first_not_of("0123456789abcdefx"));
  const std::string_view rest = text.substr(number.size());
  const bool goes_on = starts_with_any(rest, names(".", ",", "(", " (", " Reason")) && !rest.starts_with("..");
  const std::optional<uint64_t> address = leading_hex(text);
  if (address && (goes_on || digits_of_final_address(number) >= kAddressDigits)) return {.address = {*address}};
  return {.no_address = true, .address_is_cut = true};
}

std::optional<FaultCause> cause_in(std::string_view text) {
  if (after(text, "APERTURE_VIOLATION")) return FaultCause::kApertureViolation;
  if (contains_any(text, names("ILLEGAL_INSTRUCTION", "an illegal instruction")))
    return FaultCause::kIllegalInstruction;
  if (contains_any(text, names("ECC_ERROR", "reason :ECC"))) return FaultCause::kEccError;
  if (contains_any(text, names("HSA_STATUS_ERROR_EXCEPTION", "ASSERT_TRAP", "evice-side assert")))
    return FaultCause::kTrap;
  return after(text, "INVALID_PACKET_FORMAT") ? std::optional(FaultCause::kQueueError) : std::nullopt;
}

std::optional<Fault> read_debug_agents_line(std::string_view line) {
  if (const auto page = after(line, "Faulting page:")) return fault_at(*page);
  if (const auto name = after(line, "Disassembly for function"))
    return Fault{.no_address = true, .kernel = quote(name->substr(0, name->rfind(':')))};
  const std::string_view reason = after(line, ": pc=0x") ? after(line, "(stopped, reason:").value_or("") : "";
  if (!cause_in(reason) && !after(reason, "MEMORY_VIOLATION")) return std::nullopt;
  const std::string_view entry = after(after(line, "kernel_code_entry=").value_or(""), "<").value_or("");
  return Fault{.reason = "a wave stopped with " + quote(reason.substr(0, reason.find(')'))),
               .no_address = true,
               .cause = cause_in(reason),
               .kernel = quote(entry.substr(0, entry.rfind('>')))};
}

}  // namespace

std::optional<Fault> read_fault_line(std::string_view line) {
  if (after(line, "Memory access fault by")) {
    Fault fault = fault_at(after(line, "on address").value_or(""));
    fault.reason = quote(after(line, "Reason:").value_or(""));
    fault.read_only = fault.reason.find("read-only") != std::string::npos;
    if (after(line, "may not be exact")) fault.details.emplace_back("the address may not be exact");
    return fault;
  }
  if (const auto rest = after(line, "Memory Fault Error")) {
    const auto address = after(*rest, "faulting addr:");
    Fault fault = address ? fault_at(*address) : Fault{.reason = "Memory Fault Error", .no_address = true};
    const std::string_view kernel = after(*rest, "kernel:").value_or("");
    fault.kernel = quote(kernel.substr(0, kernel.rfind(']')));
    return fault;
  }
  if (contains_any(line, names("Device-side assertion", "] Assertion `")))
    return Fault{.reason = quote(line.substr(prefix_of(line).length)), .no_address = true, .cause = FaultCause::kTrap};
  if (std::optional<Fault> fault = read_debug_agents_line(line)) return fault;
  constexpr auto kSigns =
      names("HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION", "HSA_STATUS_ERROR_MEMORY_FAULT", "HSA_STATUS_ERROR_EXCEPTION",
            "HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION", "HSA_STATUS_ERROR_INVALID_PACKET_FORMAT",
            "HSA_AMD_GPU_MEMORY_FAULT_EVENT", "reason :ECC", "an illegal memory access was encountered",
            "an illegal instruction was encountered", "device-side assert triggered", "unspecified launch failure");
  for (const std::string_view sign : kSigns) {
    if (const size_t at = line.find(sign); at != std::string_view::npos)
      return Fault{.reason = quote(line.substr(at)), .no_address = true, .cause = cause_in(sign)};
  }
  return std::nullopt;
}

}  // namespace hipsentry
