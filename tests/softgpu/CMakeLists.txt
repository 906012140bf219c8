# Stands in for ROCr under the real HIP runtime. It has a folder of its own, so that nothing finds it by accident.
add_library(softgpu SHARED
  address_space.cpp builtin_kernels.cpp control.cpp copy_engine.cpp faults.cpp loader.cpp machine.cpp
  memory_pools.cpp queues.cpp signals.cpp test_kernels.cpp topology.cpp unmodelled.cpp virtual_memory.cpp)
target_include_directories(softgpu SYSTEM PRIVATE ${HSA_INCLUDE_DIR})
target_link_libraries(softgpu PRIVATE nlohmann_json::nlohmann_json Threads::Threads)
target_link_options(softgpu PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-Bsymbolic)
set_target_properties(softgpu PROPERTIES OUTPUT_NAME hsa-runtime64 SOVERSION 1 CXX_VISIBILITY_PRESET default)
set_source_files_properties(unmodelled.cpp virtual_memory.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
