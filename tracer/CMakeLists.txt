# The part that the shim carries into other people's processes. The first batch has the checks and the model, and the
# second the writer, so that the parts of each are inlined into one another.
add_library(tracer STATIC
  checks/accesses.cpp checks/checker.cpp checks/failures.cpp checks/faults.cpp checks/finding_log.cpp
  checks/lifetimes.cpp checks/mappings.cpp checks/ordering.cpp checks/out_of_memory.cpp checks/phrases.cpp
  model/block_table.cpp model/graphs.cpp model/model.cpp model/streams.cpp model/tensor_table.cpp
  report/places.cpp

  format/digits.cpp format/encoder.cpp format/file_space.cpp format/journal.cpp format/mapped_file.cpp
  format/trace_writer.cpp report/finding_text.cpp report/suppressions.cpp
  system/gpu_topology.cpp system/host_memory.cpp system/settings.cpp system/small_files.cpp
  checks/gpu_failures.cpp code_object.cpp dictionary.cpp name.cpp options.cpp text.cpp)
target_include_directories(tracer PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(tracer PUBLIC HIPSENTRY_VERSION="${PROJECT_VERSION}")
target_link_libraries(tracer PUBLIC fmt::fmt-header-only nlohmann_json::nlohmann_json)

# Every call of the program's passes through this code, and inlining it pays.
set(optimise_fully $<$<CONFIG:Release>:-O3> -fno-semantic-interposition)
target_compile_options(tracer PRIVATE ${optimise_fully} ${CALL_PATH_OPTIONS})

# Reading needs libraries that the shim must not bring along.
add_library(tracer_reader STATIC format/decoder.cpp format/line_reader.cpp format/quick_decoder.cpp
  format/trace_files.cpp format/trace_reader.cpp)
target_compile_options(tracer_reader PRIVATE ${optimise_fully})
target_link_libraries(tracer_reader PUBLIC tracer PRIVATE simdjson::simdjson PkgConfig::ZSTD ZLIB::ZLIB)
