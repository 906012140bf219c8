# The part that the shim carries into other people's processes.
add_library(tracer STATIC
  base/name.cpp base/text.cpp
  system/code_bundle.cpp system/gpu_topology.cpp system/host_memory.cpp system/machine_facts.cpp system/options.cpp
  system/settings.cpp system/small_files.cpp
  events/dictionary.cpp
  model/block_table.cpp model/graphs.cpp model/holders.cpp model/memory_history.cpp model/model.cpp
  model/streams.cpp model/tensor_table.cpp
  checks/accesses.cpp checks/checker.cpp checks/facts.cpp checks/failures.cpp checks/faults.cpp checks/finding_log.cpp
  checks/gpu_failures.cpp checks/lifetimes.cpp checks/mappings.cpp checks/ordering.cpp checks/out_of_memory.cpp
  checks/graph_work.cpp checks/pointers.cpp checks/private_pools.cpp checks/races.cpp checks/signatures.cpp
  checks/fault_arguments.cpp checks/host_side.cpp checks/suspects.cpp checks/tensor_accesses.cpp checks/work.cpp
  checks/argument_words.cpp checks/driver_memory.cpp checks/leaks.cpp checks/other_events.cpp
  report/fault_wording.cpp report/finding_text.cpp report/holder_lines.cpp
  report/memory_wording.cpp report/phrases.cpp report/places.cpp
  report/race_wording.cpp report/suppressions.cpp report/wording.cpp
  write/digits.cpp write/encoder.cpp write/file_space.cpp write/mapped_file.cpp write/trace_file.cpp
  write/trace_writer.cpp)
target_include_directories(tracer PUBLIC ${PROJECT_SOURCE_DIR})
target_include_directories(tracer SYSTEM PUBLIC ${UTF8_INCLUDE_DIR})
target_compile_definitions(tracer PUBLIC HIPSENTRY_VERSION="${PROJECT_VERSION}")
target_link_libraries(tracer PUBLIC nlohmann_json::nlohmann_json PRIVATE ${FMT_FOR_SHIM})
optimise_across_files(tracer)

# Reading needs libraries that the shim must not bring along.
add_library(tracer_reader STATIC
  read/byte_source.cpp read/decoder.cpp read/frequent_lines.cpp read/line_reader.cpp read/trace_files.cpp
  read/trace_reader.cpp)
target_link_libraries(tracer_reader PUBLIC tracer fmt::fmt PRIVATE simdjson::simdjson LibArchive::LibArchive ZLIB::ZLIB)
