#include "tracer/system/code_bundle.h"

#include <elf.h>

#include <cstring>

#include "tracer/base/text.h"
#include "tracer/system/small_files.h"

namespace hipsentry {
namespace {

template <class T>
T struct_in_file(const std::string& path, uint64_t offset) {
  T value{};
  read_small_file(path, offset).copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

}  // namespace

std::optional<Fact> code_in_file(const std::string& path) {
  const auto header = struct_in_file<Elf64_Ehdr>(path, 0);
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64) return std::nullopt;
  const auto sections = struct_in_file<std::array<Elf64_Shdr, 256>>(path, header.e_shoff);
  if (header.e_shstrndx >= sections.size()) return std::nullopt;
  const std::string section_names = read_small_file(path, sections[header.e_shstrndx].sh_offset);
  for (const Elf64_Shdr& section : std::span(sections).first(std::min<size_t>(header.e_shnum, sections.size()))) {
    if (section.sh_name >= section_names.size() || std::string_view(&section_names[section.sh_name]) != ".hip_fatbin")
      continue;
    const std::string targets = targets_in_bundle(read_small_file(path, section.sh_offset));
    return Fact{"code", std::string(base_name(path)) + ": " + (targets.empty() ? "unknown" : targets)};
  }
  return std::nullopt;
}

std::string targets_in_bundle(std::string_view bytes) {
  constexpr std::string_view kMagic = "__CLANG_OFFLOAD_BUNDLE__";
  constexpr uint64_t kMostEntries = 64;
  constexpr uint64_t kLongestName = 128;
  const auto take_number = [&] {
    uint64_t number = UINT64_MAX;
    if (bytes.size() >= sizeof number) std::memcpy(&number, bytes.data(), sizeof number);
    bytes.remove_prefix(std::min(sizeof number, bytes.size()));
    return number;
  };
  if (!bytes.starts_with(kMagic)) return "";
  bytes.remove_prefix(kMagic.size());
  std::string targets;
  const uint64_t entries = take_number();
  for (uint64_t entry = 0; entry < entries; ++entry) {
    take_number();  // The code's offset,
    take_number();  // and its size.
    const uint64_t length = take_number();
    if (entries > kMostEntries || length > kLongestName || length > bytes.size()) return "";
    // "hipv4-amdgcn-amd-amdhsa--gfx1030". The host has an entry too.
    const std::string_view name = bytes.substr(0, length);
    bytes.remove_prefix(length);
    const size_t start = std::min(name.find("gfx"), name.find("amdgcnspirv"));
    if (start != std::string_view::npos) targets.append(targets.empty() ? "" : " ").append(name.substr(start));
  }
  return targets;
}

}  // namespace hipsentry
