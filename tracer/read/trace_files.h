// Finds the traces under some paths.
#pragma once

#include "tracer/base/text.h"
#include "tracer/events/header.h"

namespace hipsentry {

/// One process's files.
struct Trace {
  struct Segment {
    std::string path;
    uint64_t number = 0;
    bool checkpoint = false;
  };

  Header header;
  std::vector<Segment> segments;  ///< In order.
  std::string findings_path;
};

/// A folder gives all the traces in it, and a file gives the whole trace that it is part of. A path that cannot be
/// used throws BadInput; an unreadable file inside a folder only adds a problem.
std::vector<Trace> find_traces(const std::vector<std::string>& paths, std::vector<std::string>& problems);

/// Whether the file starts as a file of a trace does.
bool is_trace_file(const std::string& path);

/// macOS keeps a file's attributes in one of these, wherever the file system cannot.
inline bool is_macos_companion(std::string_view path) {
  return base_name(path).starts_with("._") || base_name(path) == ".DS_Store";
}

inline std::string_view without_byte_order_mark(std::string_view line) {
  return line.starts_with("\xef\xbb\xbf") ? line.substr(3) : line;
}

}  // namespace hipsentry
