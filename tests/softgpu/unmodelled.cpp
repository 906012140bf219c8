// HSA functions that the runtimes import and the software GPU does not model. Each says so and fails.
#include <cstdio>

namespace {
int refuse(const char* name) {
  constexpr int kHsaError = 0x1000;
  std::fprintf(stderr, "softgpu: %s is not modelled\n", name);
  return kHsaError;
}
}  // namespace

#define UNMODELLED(name) \
  extern "C" int name() { return refuse(#name); }

UNMODELLED(hsa_amd_coherency_set_type)
UNMODELLED(hsa_amd_image_create)
UNMODELLED(hsa_amd_interop_map_buffer)
UNMODELLED(hsa_amd_interop_unmap_buffer)
UNMODELLED(hsa_amd_svm_attributes_get)
UNMODELLED(hsa_amd_svm_attributes_set)
UNMODELLED(hsa_amd_svm_prefetch_async)
UNMODELLED(hsa_executable_agent_global_variable_define)
UNMODELLED(hsa_ext_image_create)
UNMODELLED(hsa_ext_image_create_with_layout)
UNMODELLED(hsa_ext_image_data_get_info)
UNMODELLED(hsa_ext_image_destroy)
UNMODELLED(hsa_ext_image_export)
UNMODELLED(hsa_ext_image_import)
UNMODELLED(hsa_ext_sampler_create)
UNMODELLED(hsa_ext_sampler_destroy)
UNMODELLED(hsa_memory_deregister)
UNMODELLED(hsa_memory_register)
