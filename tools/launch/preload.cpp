#include "tools/launch/preload.h"

#include <elf.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "tools/files.h"
#include "tracer/base/bad_input.h"

namespace hipsentry {
namespace {

namespace fs = std::filesystem;

void prepend(const char* variable, const std::string& entry) {
  const char* rest = std::getenv(variable);
  setenv(variable, (rest != nullptr && *rest != '\0' ? entry + ":" + rest : entry).c_str(), 1);
}

std::string locate(const std::string& program) {
  if (program.find('/') != std::string::npos) return program;
  const char* path = std::getenv("PATH");
  std::istringstream folders(path != nullptr ? path : "/bin:/usr/bin");
  for (std::string folder; std::getline(folders, folder, ':');) {
    std::string candidate = fs::path(folder) / program;
    if (access(candidate.c_str(), X_OK) == 0) return candidate;
  }
  return program;
}

}  // namespace

void arrange_preload() {
  const fs::path library = installed_folder() / "lib" / "libhipsentry.so";
  if (!fs::exists(library))
    throw BadInput(fmt::format("{} is missing; it belongs beside the tool's own bin folder", library.native()));
  if (library.native().find_first_of(":;$") != std::string::npos) {
    throw BadInput(
        fmt::format("the dynamic linker cannot load from a path with ':', ';' or '$' in it: {}", library.native()));
  }
  // LD_PRELOAD is split at spaces, and the library path is not.
  const bool has_space = library.native().find(' ') != std::string::npos;
  if (has_space) prepend("LD_LIBRARY_PATH", library.parent_path());
  prepend("LD_PRELOAD", has_space ? library.filename() : library);
  prepend("ASAN_OPTIONS", "verify_asan_link_order=0");
}

std::string preload_obstacle(const std::string& program) {
  const std::string path = locate(program);
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return "";
  const bool changes_user = ((status.st_mode & S_ISUID) != 0 && status.st_uid != getuid()) ||
                            ((status.st_mode & S_ISGID) != 0 && status.st_gid != getgid());
  if (changes_user || (getuid() != 0 && getxattr(path.c_str(), "security.capability", nullptr, 0) > 0)) {
    return fmt::format("{} gains privileges when it starts, so the dynamic linker ignores LD_PRELOAD", program);
  }
  std::ifstream file(path, std::ios::binary);
  Elf64_Ehdr header{};
  if (!file.read(reinterpret_cast<char*>(&header), sizeof header) || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
    return "";
  if (header.e_ident[EI_CLASS] != ELFCLASS64) return fmt::format("{} is a 32-bit program", program);
  // The dynamic linker has no interpreter either, and `ld.so PROGRAM` takes preloads.
  if (fs::canonical(path).filename().native().starts_with("ld-")) return "";
  file.seekg(static_cast<std::streamoff>(header.e_phoff));
  Elf64_Phdr segment{};
  for (int i = 0; i < header.e_phnum && file.read(reinterpret_cast<char*>(&segment), sizeof segment); ++i) {
    if (segment.p_type == PT_INTERP) return "";
  }
  return fmt::format("{} is statically linked, so nothing can be preloaded into it", program);
}

}  // namespace hipsentry
