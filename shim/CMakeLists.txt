# The first batch has what every call passes through, so that it is inlined.
add_library(shim SHARED
  interpose/fork_shield.cpp interpose/thread_state.cpp record/call.cpp record/call_paths.cpp record/kernel_arguments.cpp
  record/python_stack.cpp record/recorder.cpp record/stack_table.cpp record/unwinder.cpp record/watchdog.cpp
  cuda/runtime.cpp cuda/work_hooks.cpp hip/kernels.cpp hip/launch_hooks.cpp hip/runtime.cpp torch/hooks.cpp

  cuda/memory_hooks.cpp
  hip/allocation_hooks.cpp hip/copy_hooks.cpp hip/device_hooks.cpp hip/fill_hooks.cpp hip/graph_hooks.cpp
  hip/pool_hooks.cpp hip/stream_hooks.cpp hip/vmm_hooks.cpp
  hsa/driver.cpp hsa/fault_hooks.cpp hsa/loader_hooks.cpp hsa/memory_hooks.cpp
  interpose/dlsym.cpp interpose/loaded_object.cpp interpose/routing.cpp
  policy/address_hold.cpp policy/allocation.cpp policy/device_plan.cpp policy/host_fill.cpp policy/oom_retry.cpp
  policy/pool_hold.cpp policy/quarantine.cpp policy/redirect.cpp policy/redzone.cpp policy/small_block_hold.cpp
  record/child_process.cpp record/helper_threads.cpp record/identity.cpp record/live_symbols.cpp record/messages.cpp
  record/process_exit.cpp)
target_compile_options(shim PRIVATE ${CALL_PATH_OPTIONS})
target_include_directories(shim SYSTEM PRIVATE ${SPDLOG_INCLUDE_DIR} ${ROBIN_MAP_INCLUDE_DIR})
target_compile_definitions(shim PRIVATE SPDLOG_FMT_EXTERNAL SPDLOG_NO_TLS SPDLOG_NO_THREAD_ID)
target_link_libraries(shim PRIVATE tracer Threads::Threads ${CMAKE_DL_LIBS})

# The host may bring another libstdc++, so the shim hides its own. libgcc_s stays shared: with a second unwinder, an
# exception or pthread_exit that passes through a hook would abort.
target_link_options(shim PRIVATE -static-libstdc++ -shared-libgcc
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map,--exclude-libs=ALL,--gc-sections,--no-undefined
  LINKER:-z,nodelete,-z,now,-Bsymbolic)
set_target_properties(shim PROPERTIES OUTPUT_NAME hipsentry LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
install(TARGETS shim LIBRARY DESTINATION lib)
install(FILES include/hipsentry.h DESTINATION include)
