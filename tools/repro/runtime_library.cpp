#include "tools/repro/runtime_library.h"

#include <dlfcn.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <vector>

#include "tools/diagnosis/installed.h"
#include "tools/launch/process_calls.h"
#include "tracer/base/text.h"
#include "tracer/system/small_files.h"

namespace hipsentry {
namespace {

namespace fs = std::filesystem;

/// Such as libstdc++.so.6.0.33, as the dynamic linker would find it for the runtime alone. Empty if it finds none.
fs::path cxx_library_of(const std::string& runtime) {
  std::string quoted;
  for (const char letter : runtime) quoted += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  const std::string command = "LD_PRELOAD= /lib64/ld-linux-x86-64.so.2 --list '" + quoted + "' 2>/dev/null";
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> output(popen(command.c_str(), "re"),
                                                               pclose);  // NOLINT(bugprone-command-processor)
  std::string listing(64 << 10, '\0');
  listing.resize(output ? std::fread(listing.data(), 1, listing.size(), output.get()) : 0);
  const std::string_view rest = after(listing, "libstdc++.so.6 =>").value_or("");
  std::error_code missing;
  return fs::canonical(rest.substr(0, rest.find(" (0x")), missing);
}

/// The N of the newest GLIBCXX_3.4.N in the file. A packaged copy's name does not tell.
uint64_t cxx_version_of(const fs::path& library) {
  uint64_t newest = 0;
  std::ifstream file(library, std::ios::binary);
  for (std::string text; std::getline(file, text, '\0');) {
    if (text.starts_with("GLIBCXX_3.4.")) newest = std::max(newest, leading_number(*after(text, "3.4.")).value_or(0));
  }
  return newest;
}

/// In the order in which they are tried.
std::vector<std::string> candidates_for(const std::string& runtime) {
  std::error_code missing;
  if (!runtime.empty()) return {fs::exists(runtime, missing) ? fs::absolute(runtime).native() : runtime};
  std::vector<std::string> installed = {"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5",
                                        "/opt/rocm/lib/libamdhip64.so", "libamdhip64.so"};
  for (const std::string& elsewhere : find_runtimes("")) installed.push_back(elsewhere);
  return installed;
}

}  // namespace

void* open_runtime(const std::string& runtime) {
  for (const std::string& name : candidates_for(runtime)) {
    if (void* library = dlopen(name.c_str(), RTLD_NOW)) return library;
  }
  return nullptr;
}

void restart_for_runtime(const std::string& runtime) {
  Dl_info own{};
  if (dladdr(dlsym(RTLD_DEFAULT, "__cxa_demangle"), &own) == 0) return;
  fs::path wanted;
  uint64_t newest = cxx_version_of(own.dli_fname);
  for (const std::string& candidate : candidates_for(runtime)) {
    const fs::path library = candidate.starts_with('/') ? cxx_library_of(candidate) : "";
    if (const uint64_t version = cxx_version_of(library); version > newest)
      std::tie(wanted, newest) = std::pair(library, version);
  }
  const char* before = std::getenv("LD_PRELOAD");
  const std::string preloads = before != nullptr ? before : "";
  if (wanted.empty() || preloads.find(wanted.native()) != std::string::npos) return;

  std::vector<std::string> words;
  std::ifstream command_line("/proc/self/cmdline");
  for (std::string word; std::getline(command_line, word, '\0');) words.push_back(word);
  setenv("LD_PRELOAD", (wanted.native() + (preloads.empty() ? "" : ":") + preloads).c_str(), 1);
  execv(fs::read_symlink("/proc/self/exe").c_str(), argv_of(words).data());
}

}  // namespace hipsentry
