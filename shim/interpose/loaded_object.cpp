#include "shim/interpose/loaded_object.h"

#include <sys/auxv.h>
#include <sys/mman.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "shim/interpose/fork_shield.h"
#include "tracer/base/text.h"

namespace hipsentry {
namespace {

/// `visit` returns true to stop.
template <class Visit>
void iterate_objects(Visit visit) {
  const ForkShield shield;
  dl_iterate_phdr([](dl_phdr_info* info, size_t, void* data) { return (*static_cast<Visit*>(data))(*info) ? 1 : 0; },
                  &visit);
}

/// Empty if there is none.
std::string file_mapped_at(Address address) {
  const std::unique_ptr<FILE, int (*)(FILE*)> maps(std::fopen("/proc/self/maps", "re"), std::fclose);
  for (std::string line(PATH_MAX + 128, '\0');
       maps && std::fgets(line.data(), static_cast<int>(line.size()), maps.get()) != nullptr;) {
    // "START-END PERMISSIONS OFFSET DEVICE INODE PATH", of which only the path has a slash.
    char* rest = nullptr;
    const Address start{std::strtoull(line.c_str(), &rest, 16)};
    const Address end{std::strtoull(rest + 1, &rest, 16)};
    const char* path = std::strchr(rest, '/');
    if (address >= start && address < end && path != nullptr) return {path, std::strcspn(path, "\n")};
  }
  return "";
}

struct GnuHashTable {
  std::span<const uint32_t> buckets;
  uint32_t first_symbol;
  const uint32_t* chains;

  explicit GnuHashTable(const uint32_t* words)
      : buckets(words + 4 + size_t{2} * words[2], words[0]),
        first_symbol(words[1]),
        chains(buckets.data() + buckets.size()) {}

  bool ends_chain(uint32_t symbol) const { return (chains[symbol - first_symbol] & 1) != 0; }
};

}  // namespace

LoadedObject::LoadedObject(const dl_phdr_info& info)
    : base_(info.dlpi_addr),
      name_(info.dlpi_name != nullptr ? info.dlpi_name : ""),
      segments_(info.dlpi_phdr, info.dlpi_phnum) {
  for (const Elf64_Phdr& segment : segments_) {
    if (segment.p_type == PT_DYNAMIC) dynamic_ = reinterpret_cast<const Elf64_Dyn*>(base_ + segment.p_vaddr);
  }
}

std::vector<LoadedObject> LoadedObject::all() {
  std::vector<LoadedObject> objects;
  iterate_objects([&](const dl_phdr_info& info) {
    objects.emplace_back(info);
    return false;
  });
  return objects;
}

std::optional<LoadedObject> LoadedObject::first_that(const std::function<bool(const LoadedObject&)>& is_wanted) {
  std::optional<LoadedObject> found;
  iterate_objects([&](const dl_phdr_info& info) {
    if (const LoadedObject object(info); is_wanted(object)) found = object;
    return found.has_value();
  });
  return found;
}

std::optional<LoadedObject> LoadedObject::containing(const void* address) {
  return first([&](const LoadedObject& object) { return object.contains(address); });
}

std::string LoadedObject::own_folder() {
  const std::string path = containing(reinterpret_cast<const void*>(own_folder))->real_path();
  return path.substr(0, path.rfind('/'));
}

LoadedObject LoadedObject::or_first_with(const char* symbol) const {
  if (this->symbol(symbol) != nullptr) return *this;
  return first([&](const LoadedObject& object) { return object.symbol(symbol) != nullptr; }).value_or(*this);
}

uint64_t LoadedObject::unloads() {
  uint64_t count = 0;
  iterate_objects([&](const dl_phdr_info& info) {
    count = info.dlpi_subs;
    return true;
  });
  return count;
}

std::string LoadedObject::real_path() const {
  // The kernel gives no address for the dynamic linker when that was itself started, as in `ld.so PROGRAM`.
  if (*name_ == '\0' && getauxval(AT_BASE) == 0) return file_mapped_at(Address::of(segments_.data()));
  // The program may have left the folder that a relative name starts from.
  if (*name_ != '\0' && *name_ != '/') {
    if (std::string mapped = file_mapped_at(Address::of(segments_.data())); !mapped.empty()) return mapped;
  }
  std::string path(PATH_MAX, '\0');
  return realpath(*name_ != '\0' ? name_ : "/proc/self/exe", path.data()) != nullptr ? path.c_str() : name_;
}

std::string LoadedObject::build_id() const {
  for (const Elf64_Phdr& segment : segments_) {
    if (segment.p_type != PT_NOTE) continue;
    const uint64_t alignment = std::max<uint64_t>(segment.p_align, 4);
    for (uint64_t offset = 0; offset + sizeof(Elf64_Nhdr) <= segment.p_memsz;) {
      const auto* start = reinterpret_cast<const unsigned char*>(base_ + segment.p_vaddr);
      const auto& note = *reinterpret_cast<const Elf64_Nhdr*>(start + offset);
      const uint64_t content = round_up(offset + sizeof note + note.n_namesz, alignment);
      offset = round_up(content + note.n_descsz, alignment);
      if (note.n_type == NT_GNU_BUILD_ID && offset <= segment.p_memsz)
        return hex_bytes({start + content, note.n_descsz});
    }
  }
  return "";
}

bool LoadedObject::contains(const void* address) const {
  return std::any_of(segments_.begin(), segments_.end(), [&](const Elf64_Phdr& segment) {
    return segment.p_type == PT_LOAD &&
           reinterpret_cast<uintptr_t>(address) - (base_ + segment.p_vaddr) < segment.p_memsz;
  });
}

bool LoadedObject::is_shim() const { return dynamic_ == _DYNAMIC; }

uint64_t LoadedObject::number(int64_t tag) const {
  for (const Elf64_Dyn* entry = dynamic_; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == tag) return entry->d_un.d_val;
  }
  return 0;
}

/// The dynamic linker adds the base to these entries, except where the section is read-only.
template <class T>
const T* LoadedObject::table(int64_t tag) const {
  const uint64_t value = number(tag);
  return reinterpret_cast<const T*>(value != 0 && value < base_ ? value + base_ : value);
}

size_t LoadedObject::symbol_count() const {
  if (const auto* classic = table<uint32_t>(DT_HASH)) return classic[1];
  const auto* words = table<uint32_t>(DT_GNU_HASH);
  if (words == nullptr || words[0] == 0) return 0;
  const GnuHashTable hashes(words);
  uint32_t last = *std::max_element(hashes.buckets.begin(), hashes.buckets.end());
  if (last < hashes.first_symbol) return 0;
  while (!hashes.ends_chain(last)) ++last;
  return last + 1;
}

void* LoadedObject::symbol(const char* name) const { return extent_of(name).address.pointer(); }

Range LoadedObject::extent_of(const char* name) const {
  const Elf64_Sym* entry = definition_of(name);
  return entry != nullptr ? Range{{base_ + entry->st_value}, entry->st_size} : Range{};
}

const Elf64_Sym* LoadedObject::definition_of(const char* name) const {
  constexpr uint16_t kHiddenVersion = 0x8000;
  const auto* symbols = table<Elf64_Sym>(DT_SYMTAB);
  const auto* strings = table<char>(DT_STRTAB);
  const auto* versions = table<uint16_t>(DT_VERSYM);
  const auto definition = [&](size_t index) {
    const Elf64_Sym& entry = symbols[index];
    const bool usable = entry.st_shndx != SHN_UNDEF && (versions == nullptr || (versions[index] & kHiddenVersion) == 0);
    return usable && std::strcmp(strings + entry.st_name, name) == 0 ? &entry : nullptr;
  };

  const auto* words = table<uint32_t>(DT_GNU_HASH);
  if (words == nullptr || words[0] == 0) {
    for (size_t index = symbol_count(); index-- > 0;) {
      if (const Elf64_Sym* found = definition(index)) return found;
    }
    return nullptr;
  }
  uint32_t hash = 5381;
  for (const char* letter = name; *letter != '\0'; ++letter) hash = hash * 33 + static_cast<unsigned char>(*letter);
  const GnuHashTable hashes(words);
  for (uint32_t index = hashes.buckets[hash % hashes.buckets.size()]; index != 0 && index >= hashes.first_symbol;
       ++index) {
    if (const Elf64_Sym* found = definition(index)) return found;
    if (hashes.ends_chain(index)) break;
  }
  return nullptr;
}

std::string_view LoadedObject::function_at(const void* address) const {
  for (const Elf64_Sym& entry : std::span(table<Elf64_Sym>(DT_SYMTAB), symbol_count())) {
    if (ELF64_ST_TYPE(entry.st_info) == STT_FUNC && entry.st_shndx != SHN_UNDEF &&
        reinterpret_cast<uintptr_t>(address) - (base_ + entry.st_value) < std::max<uint64_t>(entry.st_size, 1)) {
      return table<char>(DT_STRTAB) + entry.st_name;
    }
  }
  return "";
}

std::vector<std::string_view> LoadedObject::needed() const {
  std::vector<std::string_view> libraries;
  for (const Elf64_Dyn* entry = dynamic_; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_NEEDED) libraries.emplace_back(table<char>(DT_STRTAB) + entry->d_un.d_val);
  }
  return libraries;
}

bool LoadedObject::answers_to(std::string_view needed) const {
  const uint64_t soname = number(DT_SONAME);
  return (soname != 0 && needed == table<char>(DT_STRTAB) + soname) || needed == name() || needed == base_name(name());
}

void LoadedObject::rebind(const std::function<void*(const char* name, void* current)>& choose) const {
  const auto* symbols = table<Elf64_Sym>(DT_SYMTAB);
  const auto* strings = table<char>(DT_STRTAB);
  for (const auto& [start, size] : {std::pair{DT_JMPREL, DT_PLTRELSZ}, std::pair{DT_RELA, DT_RELASZ}}) {
    for (const Elf64_Rela& relocation : std::span(table<Elf64_Rela>(start), number(size) / sizeof(Elf64_Rela))) {
      const auto type = ELF64_R_TYPE(relocation.r_info);
      if ((type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT && type != R_X86_64_64) || relocation.r_addend != 0)
        continue;
      auto** slot = reinterpret_cast<void**>(base_ + relocation.r_offset);
      if (void* value = choose(strings + symbols[ELF64_R_SYM(relocation.r_info)].st_name, *slot)) store(slot, value);
    }
  }
}

void LoadedObject::store(void** slot, void* value) const {
  const Address page = Address::of(slot).page();
  bool writable = false;
  bool sealed = false;
  for (const Elf64_Phdr& segment : segments_) {
    const Range range{{base_ + segment.p_vaddr}, segment.p_memsz};
    writable |= segment.p_type == PT_LOAD && (segment.p_flags & PF_W) != 0 && range.contains(Address::of(slot));
    sealed |= segment.p_type == PT_GNU_RELRO && page >= range.address.page() && page < range.end().page();
  }
  if (!writable || (sealed && mprotect(page.pointer(), kPageSize, PROT_READ | PROT_WRITE) != 0)) return;
  __atomic_store_n(slot, value, __ATOMIC_RELEASE);
  if (sealed) mprotect(page.pointer(), kPageSize, PROT_READ);
}

}  // namespace hipsentry
