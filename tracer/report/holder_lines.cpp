#include "tracer/report/holder_lines.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

namespace hipsentry {
namespace {

std::optional<Place> own_line_in(const Dictionary& dictionary, StackId stack) {
  for (const Place& place : places_of(dictionary, stack)) {
    if (!place.is_plumbing() && (!place.module.empty() || !place.source.file.empty())) return place;
  }
  return std::nullopt;
}

}  // namespace

StackId stack_with_own_line(const Dictionary& dictionary, StackId stack) {
  const StackId forward = dictionary.stacks[stack].forward;
  return forward != StackId{} && !own_line_in(dictionary, stack) ? forward : stack;
}

std::optional<Place> own_line_of(const Dictionary& dictionary, StackId stack) {
  return own_line_in(dictionary, stack_with_own_line(dictionary, stack));
}

std::string line_key(const Dictionary& dictionary, StackId stack) {
  const std::optional<Place> line = own_line_of(dictionary, stack);
  const char* pass = dictionary.stacks[stack].node.empty() ? "" : ", backward";
  if (line && !line->source.file.empty()) return fmt::format("{} {}{}", line->short_function(), line->where(), pass);
  // Until it has symbols, the innermost frame may be an inlined function of the runtime's headers.
  std::string key = pass;
  for (const Place& place : places_of(dictionary, stack)) key += " " + place.where();
  return key;
}

std::vector<Holder> by_line(const Dictionary& dictionary, const std::vector<Holder>& holders) {
  std::vector<Holder> lines;
  std::map<std::pair<std::string, bool>, size_t> index;
  for (const Holder& holder : holders) {
    const auto [entry, fresh] =
        index.try_emplace({line_key(dictionary, holder.site.stack), holder.tensors}, lines.size());
    if (fresh) lines.push_back({.site = holder.site, .tensors = holder.tensors});
    Holder& line = lines[entry->second];
    line.bytes += holder.bytes;
    line.count += holder.count;
    line.lasting += holder.lasting;
    line.eighths |= holder.eighths;
  }
  std::stable_sort(lines.begin(), lines.end(), [](const Holder& a, const Holder& b) { return a.bytes > b.bytes; });
  return lines;
}

}  // namespace hipsentry
