#include "tools/render/source_lines.h"

#include <sys/stat.h>

#include <fstream>

#include "tracer/base/text.h"

namespace hipsentry {

std::string read_source_line(const Source& source, int64_t start) {
  constexpr off_t kLargestFile = 16 << 20;
  constexpr size_t kLongestLine = 140;
  // A stranger's trace may name any file, and a report gets pasted.
  constexpr auto kEndings =
      names(".py", ".hip", ".cpp", ".cc", ".cxx", ".c", ".cu", ".cuh", ".h", ".hpp", ".f90", ".F90", ".rs", ".jl");
  const auto is_ending = [&](std::string_view ending) { return source.file.ends_with(ending); };
  struct stat file {};
  if (std::none_of(kEndings.begin(), kEndings.end(), is_ending) || stat(source.file.c_str(), &file) != 0 ||
      !S_ISREG(file.st_mode) || file.st_size > kLargestFile || file.st_mtim.tv_sec > start / 1'000'000 ||
      file.st_mtim.tv_sec * 1'000'000 + file.st_mtim.tv_nsec / 1000 > start)
    return "";
  std::ifstream lines(source.file);
  std::string line;
  for (uint32_t number = 1; number <= source.line; ++number) {
    if (!std::getline(lines, line)) return "";
  }
  line.erase(line.find_last_not_of(" \t\r") + 1).erase(0, line.find_first_not_of(" \t"));
  return abbreviate(line, kLongestLine);
}

}  // namespace hipsentry
