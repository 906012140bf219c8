#include "tools/analysis/debug_info.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>

#include <algorithm>
#include <filesystem>
#include <optional>

#include "tracer/base/text.h"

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

/// Calls `visit` with each range of code that the unit or the function has, unless the linker has discarded it.
template <class Visitor>
void each_range(Dwarf_Die& die, Visitor visit) {
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t next = 0; (next = dwarf_ranges(&die, next, &base, &start, &end)) > 0;) {
    if (start > 1) visit(Range{{start}, end - start});  // Discarded code is at 0 or 1.
  }
}

constexpr int kDeepest = 256;

/// A function can lie in a namespace, a class or another function, as a lambda does. dwarf_getscopes misses the last.
void collect_functions(Dwarf_Die& parent, int depth, std::vector<DebugInfo::Code>& functions) {
  Dwarf_Die child;
  if (depth > kDeepest || dwarf_child(&parent, &child) != 0) return;
  do {
    const int tag = dwarf_tag(&child);
    if (tag == DW_TAG_subprogram)
      each_range(child, [&](Range range) { functions.push_back({range, dwarf_dieoffset(&child)}); });
    if (tag != DW_TAG_inlined_subroutine) collect_functions(child, depth + 1, functions);
  } while (dwarf_siblingof(&child, &child) == 0);
}

/// Appends the calls that were inlined at the address, outermost first.
bool find_inlined(Dwarf_Die& parent, Dwarf_Addr address, int depth, std::vector<Dwarf_Die>& chain) {
  Dwarf_Die child;
  if (depth > kDeepest || dwarf_child(&parent, &child) != 0) return false;
  do {
    const bool is_inlined = dwarf_tag(&child) == DW_TAG_inlined_subroutine;
    if (is_inlined && dwarf_haspc(&child, address) == 1) {
      chain.push_back(child);
      find_inlined(child, address, depth + 1, chain);
      return true;
    }
    if (!is_inlined && find_inlined(child, address, depth + 1, chain)) return true;
  } while (dwarf_siblingof(&child, &child) == 0);
  return false;
}

std::optional<Dwarf_Die> find_code(Dwarf* dwarf, const std::vector<DebugInfo::Code>& list, Dwarf_Addr address) {
  const auto code =
      std::find_if(list.begin(), list.end(), [&](const DebugInfo::Code& one) { return one.range.contains({address}); });
  Dwarf_Die die;
  if (code == list.end() || dwarf_offdie(dwarf, code->die_offset, &die) == nullptr) return std::nullopt;
  return die;
}

Source call_site(Dwarf_Die& unit, Dwarf_Die& inlined) {
  Dwarf_Files* files = nullptr;
  const char* file = dwarf_getsrcfiles(&unit, &files, nullptr) == 0
                         ? dwarf_filesrc(files, number_of(inlined, DW_AT_call_file), nullptr, nullptr)
                         : nullptr;
  return {.file = file != nullptr ? file : "", .line = static_cast<uint32_t>(number_of(inlined, DW_AT_call_line))};
}

std::vector<Source> sources_in(Dwarf_Die& unit, std::optional<Dwarf_Die> function, Dwarf_Addr address) {
  std::vector<Source> sources(1);
  if (Dwarf_Line* line = dwarf_getsrc_die(&unit, address)) {
    int number = 0;
    dwarf_lineno(line, &number);
    const char* file = dwarf_linesrc(line, nullptr, nullptr);
    sources.back() = {.file = file != nullptr ? file : "", .line = static_cast<uint32_t>(number)};
  }
  if (!function) return sources;
  std::vector<Dwarf_Die> chain = {*function};
  find_inlined(*function, address, 0, chain);
  for (auto die = chain.rbegin(); die != chain.rend(); ++die) {
    sources.back().function = function_name(*die);
    if (dwarf_tag(&*die) == DW_TAG_inlined_subroutine) sources.push_back(call_site(unit, *die));
  }
  return sources;
}

/// It is at the bottom of every stack, and its lines tell nothing. Unpacking its DWARF takes longer than most reports.
bool is_c_library(const Module& module) {
  return starts_with_any(base_name(module.path), names("libc.so.", "libc-2."));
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
  } else if (!is_c_library(module)) {
    index_units();
  }
}

/// Clang writes no .debug_aranges, which is all that libdw's own look-up reads.
void DebugInfo::index_units() {
  for (Dwarf_Die* unit = nullptr; (unit = dwfl_module_nextcu(module_, unit, &bias_)) != nullptr;)
    each_range(*unit, [&](Range range) { units_.push_back({range, dwarf_dieoffset(unit)}); });
}

std::vector<Source> DebugInfo::sources_in_dwarf(Address call) {
  Dwarf* dwarf = units_.empty() ? nullptr : dwfl_module_getdwarf(module_, &bias_);
  const Dwarf_Addr address = call.value - bias_;
  std::optional<Dwarf_Die> unit = find_code(dwarf, units_, address);
  if (!unit) return std::vector<Source>(1);
  const auto [functions, is_new] = functions_.try_emplace(dwarf_dieoffset(&*unit));
  if (is_new) collect_functions(*unit, 0, functions->second);
  return sources_in(*unit, find_code(dwarf, functions->second, address), address);
}

std::vector<Source> DebugInfo::sources_at(Address offset) {
  if (module_ == nullptr) return {};
  const Address call = offset - 1;
  std::vector<Source> sources = sources_in_dwarf(call);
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
