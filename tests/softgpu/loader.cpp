// Loads code objects: a Kernel for each kernel descriptor, and device memory for each variable.
#include <elf.h>
#include <hsa/hsa_ext_amd.h>

#include <map>
#include <nlohmann/json.hpp>
#include <span>

#include "kernels.h"
#include "machine.h"

using namespace softgpu;

namespace {

struct Symbol {
  std::string name;
  uint64_t address = 0;
  uint32_t size = 0;
  const Kernel* kernel = nullptr;
};

using Executable = std::map<std::string, Symbol>;
using ArgumentOffsets = std::map<std::string, std::vector<size_t>>;

template <class T>
std::span<const T> table_at(const char* image, size_t offset, size_t count) {
  return {reinterpret_cast<const T*>(image + offset), count};
}

void read_metadata(const char* notes, size_t size, ArgumentOffsets& offsets) {
  constexpr uint32_t kMetadataNote = 32;
  const auto padded = [](size_t length) { return (length + 3) / 4 * 4; };
  for (const char* next = notes; next < notes + size;) {
    const auto& note = *reinterpret_cast<const Elf64_Nhdr*>(next);
    const char* content = next + sizeof note + padded(note.n_namesz);
    next = content + padded(note.n_descsz);
    if (note.n_type != kMetadataNote) continue;
    const auto metadata = nlohmann::json::from_msgpack(content, content + note.n_descsz);
    for (const auto& kernel : metadata.at("amdhsa.kernels")) {
      auto& list = offsets[kernel.at(".symbol").get<std::string>()];
      for (const auto& argument : kernel.value(".args", nlohmann::json::array())) {
        if (!argument.at(".value_kind").get<std::string>().starts_with("hidden_")) {
          list.push_back(argument.at(".offset").get<size_t>());
        }
      }
    }
  }
}

void load_kernel(Symbol& symbol, const char* descriptor, const std::vector<size_t>& offsets) {
  auto* kernel = new Kernel{.argument_offsets = offsets};
  std::memcpy(kernel->descriptor.data(), descriptor, kernel->descriptor.size());
  const std::string name = symbol.name.substr(0, symbol.name.rfind('.'));
  kernel->builtin = name.starts_with("__amd_rocclr_");
  kernel->behaviour = kernel->builtin ? builtin_behaviour(name) : test_behaviour(name);
  symbol.kernel = kernel;
  symbol.address = reinterpret_cast<uint64_t>(kernel);
}

void load_variable(Symbol& symbol, const char* initial_value, hsa_agent_t agent) {
  void* memory = nullptr;
  if (hsa_amd_memory_pool_allocate({agent.handle * kPoolsPerAgent}, symbol.size + 1, 0, &memory) !=
      HSA_STATUS_SUCCESS) {
    return;
  }
  if (initial_value != nullptr) std::memcpy(memory, initial_value, symbol.size);
  symbol.address = reinterpret_cast<uint64_t>(memory);
}

void load(Executable& executable, const char* image, hsa_agent_t agent) {
  const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(image);
  const auto sections = table_at<Elf64_Shdr>(image, header.e_shoff, header.e_shnum);
  ArgumentOffsets offsets;
  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type == SHT_NOTE) read_metadata(image + section.sh_offset, section.sh_size, offsets);
  }
  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type != SHT_DYNSYM) continue;
    for (const auto& entry : table_at<Elf64_Sym>(image, section.sh_offset, section.sh_size / sizeof(Elf64_Sym))) {
      if (ELF64_ST_TYPE(entry.st_info) != STT_OBJECT || entry.st_shndx >= sections.size()) continue;
      const Elf64_Shdr& home = sections[entry.st_shndx];
      const char* content = image + home.sh_offset + (entry.st_value - home.sh_addr);
      Symbol symbol{.name = image + sections[section.sh_link].sh_offset + entry.st_name,
                    .size = static_cast<uint32_t>(entry.st_size)};
      if (symbol.name.ends_with(".kd")) {
        load_kernel(symbol, content, offsets[symbol.name]);
      } else {
        load_variable(symbol, home.sh_type == SHT_NOBITS ? nullptr : content, agent);
      }
      executable[symbol.name] = symbol;
    }
  }
}

Executable& executable_of(hsa_executable_t handle) { return *reinterpret_cast<Executable*>(handle.handle); }

}  // namespace

extern "C" {

hsa_status_t hsa_code_object_reader_create_from_memory(const void* code_object, size_t /*size*/,
                                                       hsa_code_object_reader_t* code_object_reader) {
  code_object_reader->handle = reinterpret_cast<uint64_t>(code_object);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_code_object_reader_destroy(hsa_code_object_reader_t /*reader*/) { return HSA_STATUS_SUCCESS; }

hsa_status_t hsa_executable_create_alt(hsa_profile_t /*profile*/, hsa_default_float_rounding_mode_t /*rounding*/,
                                       const char* /*options*/, hsa_executable_t* executable) {
  executable->handle = reinterpret_cast<uint64_t>(new Executable);
  return HSA_STATUS_SUCCESS;
}

// The kernels stay, since a queue may still hold a dispatch of one.
hsa_status_t hsa_executable_destroy(hsa_executable_t executable) {
  for (const auto& [name, symbol] : executable_of(executable)) {
    if (symbol.kernel == nullptr) hsa_amd_memory_pool_free(reinterpret_cast<void*>(symbol.address));
  }
  delete &executable_of(executable);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_freeze(hsa_executable_t /*executable*/, const char* /*options*/) {
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_load_agent_code_object(hsa_executable_t executable, hsa_agent_t agent,
                                                   hsa_code_object_reader_t code_object_reader, const char* /*options*/,
                                                   hsa_loaded_code_object_t* /*loaded*/) {
  load(executable_of(executable), reinterpret_cast<const char*>(code_object_reader.handle), agent);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_get_symbol_by_name(hsa_executable_t executable, const char* symbol_name,
                                               const hsa_agent_t* /*agent*/, hsa_executable_symbol_t* symbol) {
  const auto found = executable_of(executable).find(symbol_name);
  if (found == executable_of(executable).end()) return HSA_STATUS_ERROR_INVALID_SYMBOL_NAME;
  symbol->handle = reinterpret_cast<uint64_t>(&found->second);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_iterate_symbols(hsa_executable_t executable,
                                            hsa_status_t (*callback)(hsa_executable_t, hsa_executable_symbol_t, void*),
                                            void* data) {
  for (const auto& [name, symbol] : executable_of(executable)) {
    const hsa_status_t status = callback(executable, {reinterpret_cast<uint64_t>(&symbol)}, data);
    if (status != HSA_STATUS_SUCCESS) return status;
  }
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_symbol_get_info(hsa_executable_symbol_t executable_symbol,
                                            hsa_executable_symbol_info_t attribute, void* value) {
  constexpr size_t kKernargSizeOffset = 8;
  const auto& symbol = *reinterpret_cast<const Symbol*>(executable_symbol.handle);
  switch (attribute) {
    case HSA_EXECUTABLE_SYMBOL_INFO_TYPE:
      return answer(value, symbol.kernel != nullptr ? HSA_SYMBOL_KIND_KERNEL : HSA_SYMBOL_KIND_VARIABLE);
    case HSA_EXECUTABLE_SYMBOL_INFO_NAME_LENGTH:
      return answer(value, static_cast<uint32_t>(symbol.name.size()));
    case HSA_EXECUTABLE_SYMBOL_INFO_NAME:  // HSA gives this name without a terminator.
      std::copy(symbol.name.begin(), symbol.name.end(), static_cast<char*>(value));
      return HSA_STATUS_SUCCESS;
    case HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT:
    case HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS:
      return answer(value, symbol.address);
    case HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SIZE:
      return answer(value, symbol.size);
    case HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_SIZE:
      std::memcpy(value, &symbol.kernel->descriptor[kKernargSizeOffset], sizeof(uint32_t));
      return HSA_STATUS_SUCCESS;
    default:
      return answer(value, false);
  }
}

}  // extern "C"
