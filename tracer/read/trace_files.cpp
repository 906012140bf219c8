#include "tracer/read/trace_files.h"

#include <fmt/format.h>

#include <filesystem>
#include <map>
#include <set>

#include "tracer/base/bad_input.h"
#include "tracer/read/decoder.h"
#include "tracer/read/line_reader.h"

namespace hipsentry {
namespace {

namespace fs = std::filesystem;

struct EmptyFile : BadInput {
  using BadInput::BadInput;
};

Header read_header(const std::string& path) {
  LineReader lines(path);
  const auto first = lines.next();
  if (!first || (!lines.terminated() && (first->empty() || first->ends_with(' '))))
    throw EmptyFile("the file is empty; the disk may have been full");
  Decoder decoder;
  const auto* header = std::get_if<Header>(&decoder.decode(without_byte_order_mark(*first)));
  if (header == nullptr) throw BadInput("the file does not start with a trace's header");
  if (header->format > kFormatVersion) {
    throw BadInput(fmt::format("the trace has format {}, and this hipsentry reads up to {}: upgrade it", header->format,
                               kFormatVersion));
  }
  return *header;
}

bool has_trace_name(std::string_view name) {
  return name.ends_with(".jsonl") || name.ends_with(".jsonl.gz") || name.ends_with(".jsonl.zst");
}

std::set<std::string> trace_files_in(const fs::path& folder) {
  std::set<std::string> files;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(folder, error)) {
    if (has_trace_name(entry.path().native()) && !is_macos_companion(entry.path().native()) &&
        entry.is_regular_file(error))
      files.insert(entry.path().lexically_normal());
  }
  if (error && files.empty()) throw BadInput(fmt::format("{}: {}", folder.native(), error.message()));
  return files;
}

class Collector {
 public:
  void add(const std::string& path, const Header& header) {
    Trace& trace = traces_[header.process];
    const bool stopped = trace.header.stopped || header.stopped;
    const std::optional<int32_t> write_error = trace.header.write_error ? trace.header.write_error : header.write_error;
    trace.header = header;
    trace.header.write_error = write_error;
    trace.header.stopped = stopped;
    const auto same = [&](const Trace::Segment& one) { return one.number == header.segment; };
    if (!header.segment) {
      trace.findings_path = path;
    } else if (std::none_of(trace.segments.begin(), trace.segments.end(), same)) {
      trace.segments.push_back({path, *header.segment, header.checkpoint});
    }
  }

  /// With a process, takes only the files whose names start with it.
  void add_folder(const fs::path& folder, std::string_view process, std::vector<std::string>& problems) {
    for (const std::string& path : trace_files_in(folder)) {
      if (!fs::path(path).filename().native().starts_with(process)) continue;
      try {
        add(path, read_header(path));
      } catch (const BadInput& problem) {
        // A process that is killed while it starts a new segment leaves that one empty.
        const std::string name = fs::path(path).filename();
        const auto continues = [&](const auto& known) {
          return name.starts_with(known.first + ".") && !known.second.segments.empty();
        };
        if (dynamic_cast<const EmptyFile*>(&problem) != nullptr &&
            std::any_of(traces_.begin(), traces_.end(), continues))
          continue;
        problems.push_back(fmt::format("{}:1: {}", path, problem.what()));
      }
    }
  }

  std::vector<Trace> take() {
    std::vector<Trace> all;
    for (auto& [process, trace] : traces_) {
      std::sort(trace.segments.begin(), trace.segments.end(),
                [](const auto& a, const auto& b) { return a.number < b.number; });
      all.push_back(std::move(trace));
    }
    return all;
  }

 private:
  std::map<std::string, Trace> traces_;
};

}  // namespace

bool is_trace_file(const std::string& path) {
  try {
    LineReader lines(path);
    const std::string_view first = lines.next().value_or("");
    return has_trace_name(path) ||
           (without_byte_order_mark(first).starts_with('{') && first.find("\"header\"") != std::string_view::npos);
  } catch (const BadInput&) {
    return has_trace_name(path);
  }
}

std::vector<Trace> find_traces(const std::vector<std::string>& paths, std::vector<std::string>& problems) {
  Collector collector;
  for (const std::string& path : paths) {
    std::error_code ignored;
    if (fs::is_directory(path, ignored)) {
      collector.add_folder(path, "", problems);
      continue;
    }
    Header header;
    try {
      header = read_header(path);
    } catch (const BadInput& problem) {
      throw BadInput(fmt::format("{}{}: {}", path, fs::exists(path, ignored) ? ":1" : "", problem.what()));
    }
    collector.add(path, header);
    const fs::path folder = fs::path(path).parent_path();
    collector.add_folder(folder.empty() ? "." : folder, header.process + ".", problems);
  }
  return collector.take();
}

}  // namespace hipsentry
