find_program(HIPCC hipcc HINTS /opt/rocm/bin REQUIRED)
find_library(HIP_LIBRARY_system amdhip64 HINTS /opt/rocm/lib REQUIRED)
find_path(HSA_INCLUDE_DIR hsa/hsa.h HINTS /opt/rocm/include REQUIRED)
find_path(HIP_INCLUDE_DIR hip/hip_runtime_api.h HINTS /opt/rocm/include REQUIRED)

set(HIPSENTRY_CONDA_PREFIX "" CACHE PATH "A conda-forge environment with hip-runtime-amd 6.3.3; its tests skip without one")
set(HIP_RUNTIMES system)
if(EXISTS ${HIPSENTRY_CONDA_PREFIX}/lib/libamdhip64.so.6)
  set(HIP_LIBRARY_conda ${HIPSENTRY_CONDA_PREFIX}/lib/libamdhip64.so.6)
  list(APPEND HIP_RUNTIMES conda)
endif()

# The software GPU is a gfx1030. A real GPU needs its own code beside that.
set(HIPSENTRY_GPU_ARCHITECTURES gfx1030)
find_program(AGENT_ENUMERATOR rocm_agent_enumerator HINTS /opt/rocm/bin)
if(EXISTS /dev/kfd AND AGENT_ENUMERATOR)
  execute_process(COMMAND ${AGENT_ENUMERATOR} OUTPUT_VARIABLE agents ERROR_QUIET)
  string(REGEX MATCHALL "gfx[1-9][0-9a-f]+" agents "${agents}")
  list(APPEND HIPSENTRY_GPU_ARCHITECTURES ${agents})
  list(REMOVE_DUPLICATES HIPSENTRY_GPU_ARCHITECTURES)
endif()

add_subdirectory(softgpu)
add_subdirectory(programs)
