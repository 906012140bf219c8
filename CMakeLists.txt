cmake_minimum_required(VERSION 3.22)
project(hipsentry VERSION 0.1.0 LANGUAGES C CXX
  DESCRIPTION "Flight recorder and memory checker for AMD ROCm HIP programs")

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  message(FATAL_ERROR "hipsentry runs on x86-64 Linux only")
endif()

option(BUILD_TESTING "Build the tests, which need hipcc and a HIP runtime" ON)
option(HIPSENTRY_WERROR "Treat compiler warnings as errors" OFF)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

# Most of a file's compile time goes on the same few headers, so files are compiled in batches.
option(CMAKE_UNITY_BUILD "Compile several source files at a time" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 16)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -g1 -DNDEBUG")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -Wconversion -Wno-missing-field-initializers -ffunction-sections -fdata-sections
  $<$<BOOL:${HIPSENTRY_WERROR}>:-Werror>)

# For the code that every call of the program's passes through, and finds out of the caches. A wide load of two narrow
# stores waits for all earlier stores, so pairs of members are not vectorised. Padding would be more lines to fetch.
# The generic tuning clears small objects with `rep stos`, which is slow to start.
set(CALL_PATH_OPTIONS -fno-plt -mprfchw -fno-tree-slp-vectorize -mtune=skylake
  "$<$<CXX_COMPILER_ID:GNU>:-fno-align-loops;-fno-align-jumps;-fno-align-labels>")

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(simdjson REQUIRED)
find_package(ZLIB REQUIRED)
find_path(SPDLOG_INCLUDE_DIR spdlog/spdlog.h REQUIRED)
find_path(ROBIN_MAP_INCLUDE_DIR tsl/robin_map.h REQUIRED)
pkg_check_modules(LIBDW REQUIRED IMPORTED_TARGET libdw)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)

add_subdirectory(tracer)
add_subdirectory(shim)
add_subdirectory(tools)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_CONTACT "The hipsentry maintainers")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS libunwind8)
include(CPack)

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
