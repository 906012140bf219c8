#include "tools/analysis/debug_info.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>

#include <algorithm>
#include <filesystem>

#include "tracer/text.h"

namespace hipsentry {
namespace {

const char* text_of(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  return dwarf_formstring(dwarf_attr_integrate(&die, name, &attribute));
}

Dwarf_Word number_of(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word number = 0;
  dwarf_formudata(dwarf_attr(&die, name, &attribute), &number);
  return number;
}

std::string function_name(Dwarf_Die& die) {
  if (const char* linkage = text_of(die, DW_AT_linkage_name)) return demangle(linkage);
  const char* name = text_of(die, DW_AT_name);
  return name != nullptr ? name : "";
}

/// Collects the function that holds the address and the calls inlined there, outermost first. A function can be
/// nested in one that does not hold the address, as a lambda is, which is why dwarf_getscopes will not do.
bool find_functions(Dwarf_Die& parent, Dwarf_Addr address, int depth, std::vector<Dwarf_Die>& chain) {
  constexpr int kDeepest = 256;
  Dwarf_Die child;
  if (depth > kDeepest || dwarf_child(&parent, &child) != 0) return false;
  do {
    const int tag = dwarf_tag(&child);
    const bool function = tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine;
    if (function && dwarf_haspc(&child, address) == 1) {
      chain.push_back(child);
      find_functions(child, address, depth + 1, chain);
      return true;
    }
    if (tag != DW_TAG_inlined_subroutine && find_functions(child, address, depth + 1, chain)) return true;
  } while (dwarf_siblingof(&child, &child) == 0);
  return false;
}

Source call_site(Dwarf_Die& unit, Dwarf_Die& inlined) {
  Dwarf_Files* files = nullptr;
  const char* file = dwarf_getsrcfiles(&unit, &files, nullptr) == 0
                         ? dwarf_filesrc(files, number_of(inlined, DW_AT_call_file), nullptr, nullptr)
                         : nullptr;
  return {.file = file != nullptr ? file : "", .line = static_cast<uint32_t>(number_of(inlined, DW_AT_call_line))};
}

std::vector<Source> sources_in(Dwarf_Die& unit, Dwarf_Addr address) {
  std::vector<Source> sources(1);
  if (Dwarf_Line* line = dwarf_getsrc_die(&unit, address)) {
    int number = 0;
    dwarf_lineno(line, &number);
    const char* file = dwarf_linesrc(line, nullptr, nullptr);
    sources.back() = {.file = file != nullptr ? file : "", .line = static_cast<uint32_t>(number)};
  }
  std::vector<Dwarf_Die> chain;
  find_functions(unit, address, 0, chain);
  for (auto die = chain.rbegin(); die != chain.rend(); ++die) {
    sources.back().function = function_name(*die);
    if (dwarf_tag(&*die) == DW_TAG_inlined_subroutine) sources.push_back(call_site(unit, *die));
  }
  return sources;
}

}  // namespace

DebugInfo::DebugInfo(const Module& module) {
  static constexpr Dwfl_Callbacks kCallbacks{dwfl_build_id_find_elf, dwfl_standard_find_debuginfo,
                                             dwfl_offline_section_address, nullptr};
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(module.path, ignored)) return;
  unsetenv("DEBUGINFOD_URLS");  // A report must not wait for the network.
  session_.reset(dwfl_begin(&kCallbacks), dwfl_end);
  module_ = dwfl_report_elf(session_.get(), module.path.c_str(), module.path.c_str(), -1, 0, true);
  dwfl_report_end(session_.get(), nullptr, nullptr);
  if (module_ == nullptr) return;

  const unsigned char* bits = nullptr;
  GElf_Addr where = 0;
  const int length = dwfl_module_build_id(module_, &bits, &where);
  another_build_ =
      !module.build_id.empty() && hex_bytes({bits, static_cast<size_t>(std::max(length, 0))}) != module.build_id;
  if (another_build_) {
    module_ = nullptr;
  } else {
    index_units();
  }
}

/// Clang writes no .debug_aranges, which is all that libdw's own look-up reads.
void DebugInfo::index_units() {
  Dwarf_Addr bias = 0;
  for (Dwarf_Die* unit = nullptr; (unit = dwfl_module_nextcu(module_, unit, &bias)) != nullptr;) {
    Dwarf_Addr base = 0;
    Dwarf_Addr start = 0;
    Dwarf_Addr end = 0;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(unit, next, &base, &start, &end)) > 0;) {
      if (start > 1)
        units_.push_back({{{start + bias}, end - start}, dwarf_dieoffset(unit)});  // Discarded code is at 0 or 1.
    }
  }
}

std::vector<Source> DebugInfo::sources_at(Address offset) {
  if (module_ == nullptr) return {};
  const Address call = offset - 1;
  std::vector<Source> sources(1);
  const auto unit =
      std::find_if(units_.begin(), units_.end(), [&](const Unit& one) { return one.range.contains(call); });
  Dwarf_Addr bias = 0;
  Dwarf_Die die;
  if (unit != units_.end() && dwarf_offdie(dwfl_module_getdwarf(module_, &bias), unit->die_offset, &die) != nullptr) {
    sources = sources_in(die, call.value - bias);
  }
  // The symbol table has the full name even where DWARF has only the last part.
  GElf_Off inside = 0;
  GElf_Sym symbol{};
  const char* name = dwfl_module_addrinfo(module_, call.value, &inside, &symbol, nullptr, nullptr, nullptr);
  if (name != nullptr && inside < symbol.st_size) {
    const std::string_view versioned = name;
    sources.back().function = demangle(std::string(versioned.substr(0, versioned.find('@'))));
  }
  if (sources.size() == 1 && sources.back().function.empty() && sources.back().file.empty()) return {};
  return sources;
}

}  // namespace hipsentry
