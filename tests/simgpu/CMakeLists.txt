# The simulated GPU: a library that is preloaded in place of AMD's kernel driver, under the real ROCr and HIP.
find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBDRM REQUIRED libdrm_amdgpu)
set(test_kernels ${PROJECT_SOURCE_DIR}/tests/programs/kernels.hip)
add_library(simgpu SHARED
  code_objects.cpp compute_queue.cpp control.cpp copy_queue.cpp driver.cpp engine.cpp events.cpp host_kernel.cpp
  ioctls.cpp libc.cpp libdrm.cpp machine.cpp page_table.cpp physical_memory.cpp runtime_kernels.cpp topology.cpp
  kernel_registry.cpp ${test_kernels})
# This folder comes first, for its hip/hip_runtime.h and drm/drm.h.
target_include_directories(simgpu PRIVATE ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR})
target_include_directories(simgpu SYSTEM PRIVATE ${HSA_INCLUDE_DIR} ${LIBDRM_INCLUDE_DIRS})
# A fortified C library defines `open` in its headers.
target_compile_options(simgpu PRIVATE -O1 -U_FORTIFY_SOURCE)
target_link_libraries(simgpu PRIVATE nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})
# Each ROCm brings another libstdc++, so this library hides its own.
target_link_options(simgpu PRIVATE -static-libstdc++ -static-libgcc
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map,--no-undefined)
set_source_files_properties(kernel_registry.cpp ${test_kernels} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# Only the compiler's half of the sanitizer is used: see host_kernel.cpp. Without -fno-builtin, a loop may become a
# call of memset, which nothing checks.
set_source_files_properties(${test_kernels} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "-fsanitize=thread;-fno-builtin")
