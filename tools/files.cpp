#include "tools/files.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "tracer/base/bad_input.h"

namespace hipsentry {

namespace fs = std::filesystem;

void write_file(const fs::path& path, std::string_view content) {
  std::error_code ignored;
  // A device or a pipe, such as /dev/stdout, is written to and not replaced.
  const bool in_place = path == "-" || path.native().starts_with("/dev/") || fs::is_fifo(path, ignored);
  std::string draft = in_place ? path.native() : path.native() + ".XXXXXX";
  std::FILE* file = path == "-" ? fdopen(dup(STDOUT_FILENO), "w")
                    : in_place  ? std::fopen(draft.c_str(), "we")
                                : nullptr;
  if (const int descriptor = in_place ? -1 : mkstemp(draft.data()); descriptor >= 0) file = fdopen(descriptor, "w");
  const bool opened = file != nullptr;
  const bool written = opened && std::fwrite(content.data(), 1, content.size(), file) == content.size();
  if (opened && std::fclose(file) == 0 && written && (in_place || std::rename(draft.c_str(), path.c_str()) == 0))
    return;
  const std::string problem = fmt::format("cannot write {}: {}", path.native(), std::strerror(errno));
  if (opened && !in_place) unlink(draft.c_str());
  throw BadInput(problem);
}

std::vector<fs::path> files_named(const fs::path& folder, std::string_view start, std::string_view end) {
  std::vector<fs::path> files;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(start) && name.ends_with(end) && entry.is_regular_file(ignored)) files.push_back(entry.path());
  }
  std::sort(files.begin(), files.end());
  return files;
}

fs::path temporary_folder() {
  std::error_code ignored;
  std::string name = fs::temp_directory_path(ignored) / "hipsentry-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw BadInput(fmt::format("cannot make {}: {}", name, std::strerror(errno)));
  return name;
}

fs::path folder_of(const fs::path& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) return path;
  return path.has_parent_path() ? path.parent_path() : ".";
}

fs::path installed_folder() { return fs::read_symlink("/proc/self/exe").parent_path().parent_path(); }

}  // namespace hipsentry
