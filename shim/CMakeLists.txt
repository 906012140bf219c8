# The shim runs inside other people's calls. Its thread-local variables must be there without a call of the dynamic
# linker, which may allocate.
set(shim_options -ftls-model=initial-exec)

# The memory policies and what they stand on. The unit tests build their own of these.
add_library(shim_parts STATIC
  interpose/fork_shield.cpp interpose/loaded_object.cpp interpose/table_heap.cpp interpose/thread_state.cpp
  process/identity.cpp process/messages.cpp
  rocm/code_object.cpp cuda/cuda_driver.cpp
  memory/address_hold.cpp memory/allocation.cpp memory/device_plans.cpp memory/managed_blocks.cpp memory/oom_retry.cpp
  memory/pool_accounts.cpp memory/pool_hold.cpp memory/quarantine.cpp memory/ram_budget.cpp memory/redirect.cpp
  memory/redirected_fills.cpp memory/redzones.cpp memory/small_block_hold.cpp
  memory/breadcrumbs.cpp memory/guard_slots.cpp memory/guards.cpp memory/packed_blocks.cpp memory/poison.cpp
  memory/release.cpp memory/slack_checks.cpp memory/stream_fences.cpp memory/teardown.cpp)
target_compile_options(shim_parts PUBLIC ${shim_options})
target_link_libraries(shim_parts PUBLIC tracer Threads::Threads PRIVATE ${FMT_FOR_SHIM})
optimise_across_files(shim_parts)

add_library(shim SHARED
  interpose/dlsym.cpp interpose/new_and_delete.cpp interpose/routing.cpp
  process/background_worker.cpp process/child_process.cpp process/exit.cpp process/fatal_signals.cpp
  process/helper_threads.cpp
  stacks/call_paths.cpp stacks/live_symbols.cpp stacks/own_stack.cpp stacks/python_stack.cpp stacks/stack_table.cpp
  stacks/unwinder.cpp
  record/announcer.cpp record/call.cpp record/dictionary_lookups.cpp record/kernel_arguments.cpp
  record/recorder.cpp record/watchdog.cpp
  rocm/hip_runtime.cpp rocm/hsa_queues.cpp rocm/hsa_runtime.cpp rocm/kernel_registry.cpp cuda/cuda_kernels.cpp
  hooks/calls.cpp hooks/exit_hooks.cpp hooks/public_functions.cpp hooks/shim.cpp hooks/switches.cpp
  hooks/cuda/memory_hooks.cpp hooks/cuda/work_hooks.cpp
  hooks/hip/allocation_hooks.cpp hooks/hip/copy_hooks.cpp hooks/hip/device_hooks.cpp hooks/hip/fill_hooks.cpp
  hooks/hip/graph_hooks.cpp hooks/hip/launch_hooks.cpp hooks/hip/module_hooks.cpp hooks/hip/pool_hooks.cpp
  hooks/hip/stream_hooks.cpp hooks/hip/vmm_hooks.cpp
  hooks/hsa/fault_hooks.cpp hooks/hsa/loader_hooks.cpp hooks/hsa/memory_hooks.cpp
  hooks/torch/allocator_hooks.cpp hooks/torch/autograd_hooks.cpp hooks/torch/pinned_hooks.cpp hooks/torch/tensor_hooks.cpp)
target_include_directories(shim SYSTEM PRIVATE ${ROBIN_MAP_INCLUDE_DIR} ${UNWIND_INCLUDE_DIR})
target_link_libraries(shim PRIVATE shim_parts ${FMT_FOR_SHIM} ${CMAKE_DL_LIBS})
optimise_across_files(shim)

# The host may bring another libstdc++, so the shim hides its own. libgcc_s stays shared: with a second unwinder, an
# exception or pthread_exit that passes through a hook would abort.
target_link_options(shim PRIVATE -static-libstdc++ -shared-libgcc
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map,--exclude-libs=ALL,--gc-sections,--no-undefined
  LINKER:-z,nodelete,-z,now,-Bsymbolic)
set_target_properties(shim PROPERTIES OUTPUT_NAME hipsentry LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
install(TARGETS shim LIBRARY DESTINATION lib)

# For programs that include hipsentry.h. They link nothing.
add_library(header INTERFACE)
target_include_directories(header INTERFACE $<INSTALL_INTERFACE:include>)
set_target_properties(header PROPERTIES EXPORT_NAME hipsentry INTERFACE_POSITION_INDEPENDENT_CODE ON)
install(TARGETS header EXPORT hipsentry)
install(FILES include/hipsentry.h DESTINATION include)
