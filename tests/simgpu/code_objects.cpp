#include "tests/simgpu/code_objects.h"

#include <elf.h>

#include <nlohmann/json.hpp>

namespace simgpu {
namespace {

/// A code object as it lies in memory.
class Image {
 public:
  explicit Image(const char* start) : start_(start) {}

  /// A kernel's descriptor has the kernel's name, with ".kd" behind it.
  std::string kernel_with_descriptor(const char* descriptor) const {
    const auto* symbols = table<Elf64_Sym>(DT_SYMTAB);
    const uint32_t count = table<uint32_t>(DT_HASH)[1];
    for (const Elf64_Sym& symbol : std::span(symbols, count)) {
      const std::string_view name = table<char>(DT_STRTAB) + symbol.st_name;
      if (start_ + symbol.st_value == descriptor && name.ends_with(".kd"))
        return std::string(name.substr(0, name.rfind('.')));
    }
    give_up("a launch names no kernel of its code object");
  }

  std::vector<uint64_t> parameter_offsets(const std::string& kernel) const {
    std::vector<uint64_t> offsets;
    const nlohmann::json all = metadata();
    for (const nlohmann::json& one : all.at("amdhsa.kernels")) {
      if (one.at(".name") != kernel) continue;
      for (const nlohmann::json& parameter : one.at(".args")) {
        if (!parameter.at(".value_kind").get<std::string>().starts_with("hidden_"))
          offsets.push_back(parameter.at(".offset"));
      }
    }
    return offsets;
  }

 private:
  template <class T>
  const T* at(uint64_t offset) const {
    return reinterpret_cast<const T*>(start_ + offset);
  }

  const Elf64_Phdr& segment(uint32_t type) const {
    const Elf64_Ehdr& header = *at<Elf64_Ehdr>(0);
    for (const Elf64_Phdr& one : std::span(at<Elf64_Phdr>(header.e_phoff), header.e_phnum)) {
      if (one.p_type == type) return one;
    }
    give_up("a code object lacks a segment");
  }

  template <class T>
  const T* table(int64_t tag) const {
    for (const auto* entry = at<Elf64_Dyn>(segment(PT_DYNAMIC).p_vaddr); entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == tag) return at<T>(entry->d_un.d_ptr);
    }
    give_up("a code object lacks a table");
  }

  /// It is the only note that HIP's own kernels have.
  nlohmann::json metadata() const {
    const uint64_t note = segment(PT_NOTE).p_vaddr;
    const Elf64_Nhdr& header = *at<Elf64_Nhdr>(note);
    const auto* content = at<uint8_t>(note + sizeof header + round_up(header.n_namesz, 4));
    return nlohmann::json::from_msgpack(content, content + header.n_descsz, false);
  }

  const char* start_;
};

LoadedKernel read_kernel(PageTable& memory, uint64_t descriptor) {
  const char* bytes = memory.translate(descriptor, 1, Access::kRead).data();
  const uint64_t into_buffer = descriptor - memory.find(descriptor)->first;
  for (uint64_t back = descriptor % kPageSize; back <= into_buffer; back += kPageSize) {
    if (std::memcmp(bytes - back, ELFMAG, SELFMAG) != 0) continue;
    const Image image(bytes - back);
    LoadedKernel kernel{image.kernel_with_descriptor(bytes)};
    if (kernel.belongs_to_runtime()) kernel.offsets = image.parameter_offsets(kernel.name);
    return kernel;
  }
  return {};
}

}  // namespace

const LoadedKernel& LoadedKernels::at(PageTable& memory, uint64_t descriptor) {
  if (!by_descriptor_.contains(descriptor)) by_descriptor_[descriptor] = read_kernel(memory, descriptor);
  return by_descriptor_[descriptor];
}

}  // namespace simgpu
