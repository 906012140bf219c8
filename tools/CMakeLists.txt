add_library(tools STATIC
  analysis/debug_info.cpp analysis/history.cpp analysis/inputs.cpp analysis/report.cpp analysis/run_record.cpp
  analysis/symbolizer.cpp analysis/verdict.cpp
  commands/convert.cpp commands/doctor.cpp commands/explain.cpp commands/report.cpp commands/run.cpp
  commands/symbolize.cpp
  export/charts.cpp export/html.cpp export/perfetto.cpp export/torch_snapshot.cpp
  import/fault_lines.cpp import/importer.cpp import/log_text.cpp import/logged_process.cpp
  script/calls.cpp script/execute.cpp script/script.cpp script/shrink.cpp script/source.cpp
  launch/preload.cpp launch/supervise.cpp
  render/report_json.cpp render/report_text.cpp
  files.cpp)
target_link_libraries(tools PUBLIC tracer_reader PRIVATE PkgConfig::LIBDW ${CMAKE_DL_LIBS})

add_executable(hipsentry main.cpp)
target_link_libraries(hipsentry PRIVATE tools CLI11::CLI11)
target_link_options(hipsentry PRIVATE LINKER:--gc-sections)
# The build tree has the installed layout, so that the tool and the shim find each other the same way in both.
set_target_properties(hipsentry PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
install(TARGETS hipsentry RUNTIME DESTINATION bin)
install(FILES hipsentry.1 DESTINATION share/man/man1)
install(FILES completion.sh DESTINATION share/bash-completion/completions RENAME hipsentry)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ DESTINATION share/doc/hipsentry)
