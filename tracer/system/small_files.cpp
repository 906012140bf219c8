#include "tracer/system/small_files.h"

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <memory>
#include <vector>

#include "tracer/system/keep_errno.h"

namespace hipsentry {

std::string read_small_file(const std::string& path, uint64_t offset) {
  const KeepErrno keep_errno;
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbec"), std::fclose);
  std::string text(16 << 10, '\0');
  const bool is_there = file && (offset == 0 || std::fseek(file.get(), static_cast<long>(offset), SEEK_SET) == 0);
  text.resize(is_there ? std::fread(text.data(), 1, text.size(), file.get()) : 0);
  return text;
}

bool has_in_file(const std::string& path, std::string_view text) {
  const KeepErrno keep_errno;
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbec"), std::fclose);
  std::vector<char> line(8 << 10);
  while (file && std::fgets(line.data(), static_cast<int>(line.size()), file.get()) != nullptr) {
    if (std::string_view(line.data()).find(text) != std::string_view::npos) return true;
  }
  return false;
}

std::optional<uint64_t> leading_number(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(": \t"), text.size()));
  uint64_t number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc{}) return std::nullopt;
  return number;
}

std::optional<uint64_t> keyed_number(std::string_view text, std::string_view key) {
  for (size_t at = text.find(key); at != std::string_view::npos; at = text.find(key, at + 1)) {
    const std::string_view rest = text.substr(at + key.size());
    if ((at == 0 || text[at - 1] == '\n') && (rest.starts_with(' ') || rest.starts_with(':')))
      return leading_number(rest);
  }
  return std::nullopt;
}

}  // namespace hipsentry
