// The ways in which a code object reaches the loader. Kernels' argument layouts are read on the way.
#include <sys/mman.h>
#include <sys/stat.h>

#include <memory>

#include "shim/hooks/calls.h"
#include "tracer/system/keep_errno.h"

namespace hipsentry {
namespace {

/// Leaves the file's position alone, and reads only the pages that have the metadata.
void learn_layouts_in_file(int file, uint64_t offset, uint64_t size) {
  const KeepErrno keep_errno;
  struct stat status {};
  if (!LayerCall::shim().recorder.is_recording() || fstat(file, &status) != 0) return;
  const auto file_size = static_cast<size_t>(status.st_size);
  void* content = offset < file_size ? mmap(nullptr, file_size, PROT_READ, MAP_PRIVATE, file, 0) : MAP_FAILED;
  if (content == MAP_FAILED) return;
  const std::shared_ptr<void> unmap(content, [&](void* mapped) { munmap(mapped, file_size); });
  LayerCall::shim().hip_kernels.learn_layouts(
      std::string_view(static_cast<const char*>(content), file_size).substr(offset, size));
}

}  // namespace

HOOK(LayerCall, hsa_code_object_reader_create_from_memory, const char* image, size_t size, void* /*reader*/) {
  if (image != nullptr && call.recorder().is_recording()) LayerCall::shim().hip_kernels.learn_layouts({image, size});
  return call.forward();
}

HOOK(LayerCall, hsa_code_object_reader_create_from_file, int file, void* /*reader*/) {
  learn_layouts_in_file(file, 0, UINT64_MAX);
  return call.forward();
}

// ROCr does not export this one. It gives it out in a table, where the hook below puts this hook's stub.
HOOK(LayerCall, hsa_ven_amd_loader_code_object_reader_create_from_file_with_offset_size, int file, size_t offset,
     size_t size, void* /*reader*/) {
  learn_layouts_in_file(file, offset, size);
  return call.forward();
}

// This is where the runtime learns what to put in a kernel's packets.
HOOK(LayerCall, hsa_executable_symbol_get_info, uint64_t symbol, int attribute, void* value) {
  const int status = call.forward();
  if (status != hsa::kSuccess || attribute != hsa::kSymbolKernelObject) return status;
  const auto ask = reinterpret_cast<int (*)(uint64_t, int, void*)>(const_cast<void*>(call.function()));
  uint32_t length = 0;
  if (ask(symbol, hsa::kSymbolNameLength, &length) != hsa::kSuccess) return status;
  std::string name(length, '\0');
  if (ask(symbol, hsa::kSymbolName, name.data()) == hsa::kSuccess)
    LayerCall::shim().queues.name_kernel(*static_cast<const uint64_t*>(value), name);
  return status;
}

HOOK(PlainCall, hsa_system_get_major_extension_table, uint16_t extension, uint16_t major, size_t size, void* table) {
  const int status = call.forward();
  if (status != hsa::kSuccess || extension != hsa::kLoaderExtension || major != 1 ||
      size < sizeof(hsa::LoaderFunctions))
    return status;
  auto& function = static_cast<hsa::LoaderFunctions*>(table)->read_from_file;
  Hook& hook = hook_of_hsa_ven_amd_loader_code_object_reader_create_from_file_with_offset_size;
  if (function != nullptr)
    function = reinterpret_cast<decltype(+function)>(hook.stub_for(reinterpret_cast<void*>(function)));
  return status;
}

}  // namespace hipsentry
