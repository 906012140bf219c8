#include "tools/diagnosis/installed.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <glob.h>

#include <filesystem>
#include <sstream>

#include "tools/diagnosis/setup.h"
#include "tracer/base/text.h"
#include "tracer/system/code_bundle.h"
#include "tracer/system/small_files.h"

namespace hipsentry {
namespace {

std::vector<std::string> runtime_folders() {
  std::vector<std::string> folders = {"/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/opt/rocm*/lib"};
  std::vector<std::string> prefixes = {"/usr", "/usr/local"};
  const char* path = std::getenv("PATH");
  std::istringstream entries(path != nullptr ? path : "");
  for (std::string entry; std::getline(entries, entry, ':');)
    prefixes.push_back(std::filesystem::path(entry).parent_path());
  if (const char* home = std::getenv("HOME")) prefixes.push_back(std::string(home) + "/.local");
  for (const std::string& prefix : prefixes) {
    for (const char* below :
         {"/lib", "/lib/python3*/*-packages/torch/lib", "/lib/python3*/*-packages/_rocm_sdk_core/lib"})
      folders.push_back(prefix + below);
  }
  return folders;
}

std::vector<std::string> files_matching(const std::string& pattern) {
  glob_t matches{};
  glob(pattern.c_str(), 0, nullptr, &matches);
  std::vector<std::string> files(matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
  globfree(&matches);
  return files;
}

}  // namespace

std::set<std::string> find_runtimes(const std::string& root) {
  std::set<std::string> found;
  for (const std::string& folder : runtime_folders()) {
    std::error_code dangling;
    for (const std::string& match : files_matching(root + folder + "/libamdhip64.so*"))
      found.insert(std::filesystem::canonical(match, dangling));
  }
  found.erase("");
  return found;
}

std::vector<Fact> facts_beside(const std::string& runtime) {
  const std::string folder = std::filesystem::path(runtime).parent_path();
  std::vector<Fact> facts;
  // PyTorch's copy has no version in its name.
  const std::string pytorchs = read_small_file(folder + "/../version.py");
  std::string version = rocm_version_of(runtime);
  if (version.empty())
    version = rocm_version_of("/rocm-" + std::string(after(after(pytorchs, "\nhip").value_or(""), "'").value_or("")));
  if (!version.empty()) facts.push_back({"rocm", version});
  if (const std::optional<Fact> code = code_in_file(folder + "/libtorch_hip.so")) facts.push_back(*code);

  std::set<std::string> targets;
  for (const std::string& file : files_matching(folder + "/rocblas/library/TensileLibrary*_gfx*.dat")) {
    const std::string_view target = base_name(file).substr(base_name(file).rfind("gfx"));
    targets.emplace(target.substr(0, target.ends_with("-generic.dat") ? target.find('.') : target.find_first_of("-.")));
  }
  if (!targets.empty())
    facts.push_back({"code", fmt::format("the rocBLAS in {}: {}", folder, fmt::join(targets, " "))});
  return facts;
}

}  // namespace hipsentry
