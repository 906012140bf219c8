add_library(tools STATIC
  analysis/archives.cpp analysis/completeness.cpp analysis/coverage.cpp analysis/memory_report.cpp
  analysis/debug_info.cpp analysis/history.cpp analysis/inputs.cpp analysis/report.cpp analysis/run_record.cpp
  analysis/replaying.cpp analysis/symbolizer.cpp analysis/verdict.cpp
  commands/doctor.cpp commands/events.cpp commands/memory.cpp
  commands/explain.cpp commands/export.cpp commands/import.cpp commands/report.cpp
  commands/report_to_convert.cpp commands/repro.cpp commands/run.cpp commands/symbolize.cpp
  diagnosis/installed.cpp diagnosis/known_bugs.cpp diagnosis/matching.cpp diagnosis/setup.cpp diagnosis/targets.cpp
  export/charts.cpp export/html.cpp export/markdown.cpp export/perfetto.cpp export/private_names.cpp export/sarif.cpp
  export/torch_snapshot.cpp
  import/crashes.cpp import/fact_lines.cpp import/fault_lines.cpp import/importer.cpp import/kernel_log.cpp
  import/line_order.cpp import/log_lines.cpp import/log_text.cpp import/log_trace.cpp import/logged_process.cpp
  import/logged_processes.cpp import/speaker.cpp import/text_encoding.cpp import/tracebacks.cpp import/trouble_lines.cpp
  import/unwrap.cpp
  repro/calls.cpp repro/execute.cpp repro/reproducer.cpp repro/runtime_library.cpp repro/script.cpp
  repro/shrink.cpp repro/source.cpp
  launch/end_watcher.cpp launch/preload.cpp launch/supervise.cpp
  render/event_text.cpp render/folding.cpp render/report_json.cpp render/report_text.cpp render/source_lines.cpp
  render/suppression_rules.cpp
  self_test/loaded_runtime.cpp self_test/planted_bugs.cpp self_test/self_test.cpp
  files.cpp)
target_include_directories(tools SYSTEM PRIVATE ${DW_INCLUDE_DIR})
target_link_libraries(tools PUBLIC tracer_reader
  PRIVATE LibArchive::LibArchive ${DW_LIBRARY} ${ELF_LIBRARY} ICU::uc ICU::i18n Threads::Threads ${CMAKE_DL_LIBS})

add_executable(hipsentry main.cpp)
target_link_libraries(hipsentry PRIVATE tools CLI11::CLI11)
target_link_options(hipsentry PRIVATE LINKER:--gc-sections)
# The build tree has the installed layout, so that the tool and the shim find each other the same way in both.
set_target_properties(hipsentry PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin EXPORT_NAME tool)
install(TARGETS hipsentry EXPORT hipsentry RUNTIME DESTINATION bin)
foreach(file known-bugs.json known-bugs.schema.json)
  configure_file(${PROJECT_SOURCE_DIR}/data/${file} ${PROJECT_BINARY_DIR}/share/hipsentry/${file} COPYONLY)
  install(FILES ${PROJECT_SOURCE_DIR}/data/${file} DESTINATION share/hipsentry)
endforeach()
install(FILES hipsentry.1 DESTINATION share/man/man1)
install(FILES completion.sh DESTINATION share/bash-completion/completions RENAME hipsentry)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ DESTINATION share/doc/hipsentry)
