#include "tools/import/kernel_log.h"

#include <fmt/format.h>

#include <cmath>

#include "tools/import/log_text.h"
#include "tracer/base/text.h"

namespace hipsentry {
namespace {

std::string pci_address_in(std::string_view line) {
  const std::string_view rest = after(line, "amdgpu ").value_or("");
  return rest.size() >= 12 && rest[4] == ':' && rest[7] == ':' ? std::string(rest.substr(0, 12)) : "";
}

std::string client_name(uint32_t client) {
  constexpr auto kClients = names("the command fetcher (CPF)", "the compute command processor (CPC)",
                                  "the graphics command processor (CPG)", "the RLC", "a kernel's vector access (TCP)",
                                  "a kernel's instruction fetch (SQC)", "a kernel's scalar access (SQC)", "the SQG",
                                  "client 12", "a copy engine (SDMA0)", "a copy engine (SDMA1)", "the GCR");
  constexpr uint32_t kFirstNamed = 4;
  return client - kFirstNamed < kClients.size() ? std::string(kClients[client - kFirstNamed])
                                                : fmt::format("client {}", client);
}

/// The fault status register, in words.
std::string decode_fault_status(uint32_t status, bool graphics_hub, bool gfx8) {
  const auto bits = [&](unsigned first, unsigned count) { return status >> first & ((1U << count) - 1); };
  if (gfx8) return fmt::format("a {} by client {}", bits(24, 1) != 0 ? "write" : "read", bits(12, 9));
  const bool write = bits(18, 1) != 0;
  const char* page = bits(4, 1) != 0   ? "an unmapped page"
                     : bits(6, 1) != 0 ? "a read-only page"
                     : bits(7, 1) != 0 ? "a no-execute page"
                                       : "a protected page";
  std::string text =
      fmt::format("{} {}, by {}", write ? "a write to" : "a read of", page,
                  graphics_hub ? client_name(bits(9, 9)) : fmt::format("memory hub client {}", bits(9, 9)));
  if (bits(0, 1) != 0) text += "; more faults followed";
  if (bits(20, 4) == 0) text += "; VMID 0 points to the driver or firmware";
  return text;
}

}  // namespace

bool KernelLog::read(std::string_view line, uint64_t number, std::optional<double> time) {
  Pieces piece;
  if (after(line, "page fault (src_id")) {
    piece = {.ring = decimal_after(line, "ring:"),
             .vmid = decimal_after(line, "vmid:"),
             .graphics_hub = !after(line, "[mmhub")};
  } else if (const auto address = hex_after(line, "in page starting at address")) {
    if (digits_of_final_address(line).value_or(kAddressDigits) >= kAddressDigits) piece.address = address;
  } else if (const auto page = hex_after(line, "PROTECTION_FAULT_ADDR ")) {
    piece.address = *page * kPageSize;
  } else if (const auto status = after(line, "PROTECTION_FAULT_STATUS")) {
    piece = {.status = hex_after(*status, "0x"), .gfx8 = after(line, "VM_CONTEXT1").has_value()};
  } else if (!after(line, "amdgpu") || !after(line, "rocess ") || !after(line, " thread ")) {
    return false;
  }
  const std::string gpu = pci_address_in(line);
  Pieces& open = open_[gpu];
  if ((piece.ring && open.ring) || (piece.address && open.address) || (piece.status && open.status)) close(gpu, open);
  if (piece.ring)
    std::tie(open.ring, open.vmid, open.graphics_hub) = std::tie(piece.ring, piece.vmid, piece.graphics_hub);
  if (piece.status) std::tie(open.status, open.gfx8) = std::tie(piece.status, piece.gfx8);
  if (piece.address) open.address = piece.address;
  if (piece.address || open.line == 0) open.line = number;
  if (time) open.time = time;
  const std::string_view process = after(line, "rocess ").value_or("");
  if (const size_t end = process.find(" thread "); end != std::string_view::npos && !process.starts_with("pid 0"))
    open.process = quote(process.substr(0, end));
  return true;
}

void KernelLog::close(const std::string& gpu, Pieces& pieces) {
  constexpr uint64_t kRingNotPresent = 0x08;
  constexpr uint64_t kRingWrite = 0x20;
  Fault fault{.address = {pieces.address.value_or(0)}, .no_address = !pieces.address};
  const auto status = static_cast<uint32_t>(pieces.status.value_or(0));
  // The newest hubs lay the register out differently, which shows in a VMID that is not the printed one.
  const bool understood = status != 0 && (pieces.gfx8 || !pieces.vmid || *pieces.vmid == (status >> 20 & 15));
  if (understood) {
    fault.details.push_back(
        fmt::format("status {:#010x}: {}", status, decode_fault_status(status, pieces.graphics_hub, pieces.gfx8)));
  } else if (pieces.ring && (*pieces.ring & kRingNotPresent) != 0) {
    fault.details.push_back(fmt::format("ring {}: {} an unmapped page", *pieces.ring,
                                        (*pieces.ring & kRingWrite) != 0 ? "a write to" : "a read of"));
  }
  if (!pieces.process.empty())
    fault.details.push_back(
        fmt::format("in process {}{}", pieces.process, gpu.empty() ? "" : ", on the GPU at " + gpu));
  if (pieces.address || pieces.status || pieces.ring) add(std::move(fault), pieces);
  pieces = {};
}

void KernelLog::add(Fault fault, const Pieces& pieces) {
  constexpr size_t kMostCrashes = 50;
  constexpr size_t kMostPages = 1024;
  constexpr double kSecondsOfOneCrash = 10;
  const std::string program(first_word(pieces.process));
  auto crash = std::find_if(crashes_.begin(), crashes_.end(), [&](const Crash& one) {
    return (program.empty() || one.program.empty() || program == one.program) &&
           (!pieces.time || !one.time || std::abs(*pieces.time - *one.time) < kSecondsOfOneCrash);
  });
  if (crash == crashes_.end()) {
    if (crashes_.size() == kMostCrashes) return;
    crash = crashes_.insert(crash, {fault, pieces.line, {}, program, pieces.time});
  }
  if (fault.no_address || crash->pages.size() == kMostPages) return;
  crash->pages.push_back(fault.address.page());
  if (crash->fault.no_address) crash->fault = std::move(fault);
}

std::vector<KernelLog::Crash> KernelLog::finish() {
  for (auto& [gpu, pieces] : open_) close(gpu, pieces);
  return std::move(crashes_);
}

}  // namespace hipsentry
