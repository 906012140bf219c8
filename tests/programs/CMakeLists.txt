# The programs are built for each runtime, as NAME-RUNTIME. "system" and "conda" share the objects that the machine's
# hipcc makes; "rocm7" has a compiler, headers and a C library of its own.
set(hip_flags -std=c++17 -O2 -g -fPIC -Wall -Wextra -Wno-deprecated-declarations $<$<BOOL:${HIPSENTRY_WERROR}>:-Werror>
  -I${PROJECT_SOURCE_DIR}/shim/include)
foreach(architecture IN LISTS HIPSENTRY_GPU_ARCHITECTURES)
  list(APPEND hip_flags --offload-arch=${architecture})
endforeach()
set(code_object ${CMAKE_CURRENT_BINARY_DIR}/kernels.hsaco)
file(GLOB hip_headers ${CMAKE_CURRENT_SOURCE_DIR}/*.h ${PROJECT_SOURCE_DIR}/shim/include/*.h)

# Makes `name`.o and `name`-rocm7.o. Reading HIP's headers takes most of the time, so the sources are compiled as one.
function(compile_hip name)
  list(TRANSFORM ARGN PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/ OUTPUT_VARIABLE sources)
  list(TRANSFORM sources REPLACE ".+" "#include \"\\0\"\n" OUTPUT_VARIABLE includes)
  list(JOIN includes "" includes)
  set(joined ${CMAKE_CURRENT_BINARY_DIR}/${name}.hip)
  file(CONFIGURE OUTPUT ${joined} CONTENT "${includes}")
  set(compile ${hip_flags} "-DCODE_OBJECT=\"${code_object}\"" -c -x hip ${joined})
  add_custom_command(OUTPUT ${name}.o DEPENDS ${joined} ${sources} ${hip_headers} VERBATIM COMMAND_EXPAND_LISTS
    COMMAND ${HIPCC} ${compile} -o ${name}.o)
  add_custom_command(OUTPUT ${name}-rocm7.o DEPENDS ${joined} ${sources} ${hip_headers} VERBATIM COMMAND_EXPAND_LISTS
    COMMAND ${ROCM7_DIR}/hipcc ${compile} -o ${name}-rocm7.o)
  # This keeps two links from compiling one file at the same time.
  add_custom_target(${name}_compiled DEPENDS ${name}.o)
  if(ROCM7_DIR)
    add_custom_target(${name}_compiled_rocm7 DEPENDS ${name}-rocm7.o)
  endif()
endfunction()

function(link_hip target type library)
  list(TRANSFORM ARGN APPEND .o OUTPUT_VARIABLE objects)
  list(TRANSFORM objects PREPEND ${CMAKE_CURRENT_BINARY_DIR}/)
  if(type STREQUAL "EXECUTABLE")
    add_executable(${target} ${objects})
  else()
    add_library(${target} MODULE ${objects})
  endif()
  list(TRANSFORM ARGN APPEND _compiled OUTPUT_VARIABLE compiled)
  add_dependencies(${target} ${compiled})
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX PREFIX "")
  target_link_libraries(${target} PRIVATE ${library} Threads::Threads ${CMAKE_DL_LIBS})
  target_link_options(${target} PRIVATE LINKER:--allow-shlib-undefined,--no-as-needed)
endfunction()

function(link_for_rocm7 name type)
  list(TRANSFORM ARGN APPEND -rocm7.o OUTPUT_VARIABLE objects)
  list(TRANSFORM ARGN APPEND _compiled_rocm7 OUTPUT_VARIABLE compiled)
  set(output ${name}-rocm7)
  set(shared)
  if(type STREQUAL "MODULE")
    set(output ${name}-rocm7.so)
    set(shared -shared)
  endif()
  add_custom_command(OUTPUT ${output} DEPENDS ${objects} ${compiled} VERBATIM
    COMMAND ${ROCM7_DIR}/hipcc ${shared} ${objects} -o ${output})
  add_custom_target(${name}_for_rocm7 ALL DEPENDS ${output})
endfunction()

# A program or a library of these sources and the kernels, for each runtime.
function(add_hip_target name type)
  compile_hip(${name} ${ARGN})
  link_hip(${name}-system ${type} ${HIP_LIBRARY_system} ${name} kernels)
  if(HIP_LIBRARY_conda)
    link_hip(${name}-conda ${type} ${HIP_LIBRARY_conda} ${name} kernels)
  endif()
  if(ROCM7_DIR)
    link_for_rocm7(${name} ${type} ${name} kernels)
  endif()
endfunction()

compile_hip(kernels kernels.hip)
add_custom_command(OUTPUT ${code_object} DEPENDS kernels.hip kernels.h VERBATIM COMMAND_EXPAND_LISTS
  COMMAND ${HIPCC} ${hip_flags} --genco ${CMAKE_CURRENT_SOURCE_DIR}/kernels.hip -o ${code_object})
add_custom_target(code_object ALL DEPENDS ${code_object})

add_hip_target(scenarios EXECUTABLE
  arguments.hip entry_points.hip faults.hip guards.hip host_side.hip hosts.hip lifetimes.hip main.hip policies.hip
  races.hip reuse.hip rocm_7.hip stacks.hip streams.hip tensors.hip virtual_memory.hip)
add_hip_target(framework MODULE framework.hip)
add_hip_target(allocator_plugin MODULE allocator_plugin.hip)
add_hip_target(stale_cache EXECUTABLE stale_cache.hip)
add_hip_target(measure EXECUTABLE measure.hip)

# A second runtime beside the system's: a copy under another name, as Python wheels bundle one.
find_program(PATCHELF patchelf REQUIRED)
set(bundled ${CMAKE_CURRENT_BINARY_DIR}/libamdhip64-bundled.so)
add_custom_command(OUTPUT ${bundled} VERBATIM
  COMMAND ${PATCHELF} --set-soname libamdhip64-bundled.so --output ${bundled} ${HIP_LIBRARY_system})
add_custom_target(bundled_runtime DEPENDS ${bundled})
link_hip(allocator_plugin-bundled MODULE ${bundled} allocator_plugin)
add_dependencies(allocator_plugin-bundled bundled_runtime)

# A set-uid program ignores LD_PRELOAD, so this one is linked against the shim and the simulated GPU.
link_hip(linked_scenarios EXECUTABLE "shim;simgpu;${HIP_LIBRARY_system}" scenarios kernels)

add_library(stand_in_cuda SHARED stand_in_cuda.cpp)
set_target_properties(stand_in_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY cuda)
target_link_options(stand_in_cuda PRIVATE LINKER:-Bsymbolic,--default-symver)
add_executable(scenarios-cuda cuda_scenarios.cpp)
target_compile_options(scenarios-cuda PRIVATE -O0 -g)

add_library(troubled_libc SHARED troubled_libc.cpp)
add_library(stand_ins SHARED stand_ins.cpp)
target_link_options(stand_ins PRIVATE LINKER:--default-symver)
add_library(stand_in_allocator MODULE stand_in_allocator.cpp)
target_link_libraries(stand_in_allocator PRIVATE stand_ins)
set_target_properties(stand_in_allocator PROPERTIES OUTPUT_NAME c10_stand_in COMPILE_OPTIONS -O0)
add_library(call_backs MODULE call_backs.cpp)
add_library(training_step MODULE training_step.cpp)
add_library(no_shared_mappings SHARED no_shared_mappings.cpp)

foreach(name newer_hip newer_rocr)
  add_library(${name} SHARED newer_runtime.cpp)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
endforeach()
target_compile_definitions(newer_rocr PRIVATE PROVIDES_QUEUES)

add_executable(late_loader late_loader.cpp)
target_compile_options(late_loader PRIVATE -g)
target_link_libraries(late_loader PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
