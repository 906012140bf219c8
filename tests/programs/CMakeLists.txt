# hipcc compiles each file once, and the result is linked against each runtime.
set(hip_flags -std=c++17 -O2 -g -fPIC -Wall -Wextra -Wno-deprecated-declarations $<$<BOOL:${HIPSENTRY_WERROR}>:-Werror>)
foreach(architecture IN LISTS HIPSENTRY_GPU_ARCHITECTURES)
  list(APPEND hip_flags --offload-arch=${architecture})
endforeach()
set(code_object ${CMAKE_CURRENT_BINARY_DIR}/kernels.hsaco)
file(GLOB hip_headers ${CMAKE_CURRENT_SOURCE_DIR}/*.h ${PROJECT_SOURCE_DIR}/shim/include/*.h)

# Sets `name`_objects. The target keeps two links from compiling one file at the same time.
function(compile_hip name)
  set(objects)
  foreach(source IN LISTS ARGN)
    get_filename_component(stem ${source} NAME_WE)
    get_filename_component(source ${source} ABSOLUTE)
    add_custom_command(OUTPUT ${stem}.o DEPENDS ${source} ${hip_headers} VERBATIM COMMAND_EXPAND_LISTS
      COMMAND ${HIPCC} ${hip_flags} -I${PROJECT_SOURCE_DIR}/shim/include "-DCODE_OBJECT=\"${code_object}\"" -c -x hip ${source} -o ${stem}.o)
    list(APPEND objects ${CMAKE_CURRENT_BINARY_DIR}/${stem}.o)
  endforeach()
  add_custom_target(${name}_compiled DEPENDS ${objects})
  set(${name}_objects ${objects} PARENT_SCOPE)
endfunction()

# Makes `name`-system and, with conda-forge's runtime at hand, `name`-conda.
function(add_hip_target name type)
  compile_hip(${name} ${ARGN})
  set(${name}_objects ${${name}_objects} PARENT_SCOPE)
  foreach(runtime IN LISTS HIP_RUNTIMES)
    if(type STREQUAL "EXECUTABLE")
      add_executable(${name}-${runtime} ${${name}_objects})
    else()
      add_library(${name}-${runtime} MODULE ${${name}_objects})
    endif()
    add_dependencies(${name}-${runtime} ${name}_compiled)
    set_target_properties(${name}-${runtime} PROPERTIES LINKER_LANGUAGE CXX PREFIX "")
    target_link_libraries(${name}-${runtime} PRIVATE ${HIP_LIBRARY_${runtime}} Threads::Threads ${CMAKE_DL_LIBS})
    target_link_options(${name}-${runtime} PRIVATE LINKER:--allow-shlib-undefined,--no-as-needed)
  endforeach()
endfunction()

add_custom_command(OUTPUT ${code_object} DEPENDS kernels.hip kernels.h VERBATIM COMMAND_EXPAND_LISTS
  COMMAND ${HIPCC} ${hip_flags} --genco ${CMAKE_CURRENT_SOURCE_DIR}/kernels.hip -o ${code_object})
add_custom_target(code_object ALL DEPENDS ${code_object})

add_hip_target(scenarios EXECUTABLE
  entry_points.hip faults.hip hosts.hip kernels.hip lifetimes.hip main.hip policies.hip stacks.hip streams.hip
  tensors.hip virtual_memory.hip)
add_hip_target(framework MODULE framework.hip)
add_hip_target(allocator_plugin MODULE allocator_plugin.hip)
add_hip_target(stale_cache EXECUTABLE stale_cache.hip)

add_library(stand_ins SHARED stand_ins.cpp)
add_library(no_shared_mappings SHARED no_shared_mappings.cpp)

# A set-uid program ignores LD_PRELOAD and LD_LIBRARY_PATH, so this one is linked against the shim and the software GPU.
add_executable(linked_scenarios ${scenarios_objects})
add_dependencies(linked_scenarios scenarios_compiled)
set_target_properties(linked_scenarios PROPERTIES LINKER_LANGUAGE CXX)
target_link_libraries(linked_scenarios PRIVATE shim softgpu ${HIP_LIBRARY_system} Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(linked_scenarios PRIVATE LINKER:--allow-shlib-undefined,--no-as-needed)

add_executable(late_loader late_loader.cpp)
target_compile_options(late_loader PRIVATE -g)
target_link_libraries(late_loader PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
add_hip_target(measure EXECUTABLE measure.hip)
