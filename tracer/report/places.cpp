#include "tracer/report/places.h"

#include <fmt/format.h>

#include <algorithm>

#include "tracer/base/text.h"

namespace hipsentry {

std::string Place::where() const {
  if (!source.file.empty()) return fmt::format("{}:{}", base_name(source.file), source.line);
  return module.empty() ? hex(offset) : fmt::format("{}+{}", base_name(module), hex(offset));
}

std::string Place::short_function() const {
  constexpr std::string_view kAnonymous = "(anonymous namespace)::";
  constexpr size_t kLongest = 48;
  std::string name = source.function;
  for (size_t at = name.find(kAnonymous); at != std::string::npos; at = name.find(kAnonymous))
    name.erase(at, kAnonymous.size());
  if (const size_t arguments = name.find('('); arguments != std::string::npos && arguments > 0) name.erase(arguments);
  return name.empty() ? "??" : abbreviate(name, kLongest);
}

bool Place::is_plumbing() const {
  if (module.empty() && !python && !source.file.empty()) return false;  // A line of a log.
  constexpr auto kLibraries =
      names("libc.so", "libc-", "ld-linux", "libpthread", "libstdc++", "libpython", "python", "libffi", "_ctypes",
            "libamdhip64", "libhsa-runtime", "libcuda", "libtorch", "libc10");
  constexpr auto kFolders =
      names("/site-packages/", "/dist-packages/", "/lib/python3", "/include/c++/", "/include/hip/",
            "/include/pybind11/", "/include/crt/", "/.triton/", "/torchinductor_", "<frozen ");
  constexpr auto kFunctions =
      names("std::", "__device_stub", "pybind11::", "cudaLaunch", "__cudaLaunch", "libcudart_static");
  return starts_with_any(base_name(module), kLibraries) || contains_any(source.file, kFolders) ||
         contains_any(module, kFolders) || starts_with_any(source.function, kFunctions) ||
         (!python && source.function == "_start") || source.function.find("__device_stub__") != std::string::npos;
}

std::vector<Place> places_of(const Dictionary& dictionary, StackId stack) {
  std::vector<Place> places;
  for (const FrameId id : dictionary.stacks[stack].frames) {
    const Frame& frame = dictionary.frames[id];
    Place place{.module = dictionary.modules[frame.module].path, .offset = frame.offset, .python = frame.python};
    if (frame.sources.empty()) places.push_back(place);
    for (const Source& source : frame.sources) {
      place.source = source;
      places.push_back(place);
    }
  }
  return places;
}

std::vector<Place> folded(std::vector<Place> places, size_t most) {
  const auto plumbing = [](const Place& place) { return place.is_plumbing(); };
  const auto native = [](const Place& place) { return !place.python; };
  if (!std::all_of(places.begin(), places.end(), plumbing)) {
    std::erase_if(places, plumbing);
  } else if (!std::all_of(places.begin(), places.end(), native)) {
    std::erase_if(places, native);
  }
  places.resize(std::min(places.size(), most));
  return places;
}

}  // namespace hipsentry
