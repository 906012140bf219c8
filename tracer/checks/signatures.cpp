#include "tracer/checks/signatures.h"

#include "tracer/base/text.h"

namespace hipsentry {
namespace {

/// Reads backwards from the closing parenthesis, since the name before the list may have parentheses of its own.
std::vector<std::string> parameter_types(std::string_view name) {
  std::vector<std::string> types;
  if (!name.ends_with(')')) return types;
  size_t end = name.size() - 1;
  int depth = 0;
  for (size_t i = end; i-- > 0;) {
    const char letter = name[i];
    if (depth == 0 && (letter == ',' || letter == '(')) {
      const size_t start = letter == ',' ? std::min(i + 2, end) : i + 1;
      types.emplace(types.begin(), name.substr(start, end - start));
      end = i;
      if (letter == '(') return types;
    }
    depth += letter == ')' || letter == '>' ? 1 : letter == '(' || letter == '<' ? -1 : 0;
  }
  return {};
}

}  // namespace

Family Signatures::find_family(KernelId kernel) {
  const std::string& name = dictionary_.kernels[kernel].name;
  if (name.empty()) return Family::kOther;  // An id that a damaged trace never defined may be huge.
  const bool pytorchs = name.starts_with("_ZN2at6native");
  Family family = Family::kOther;
  if (name.starts_with("triton_")) {
    family = Family::kGenerated;
  } else if (pytorchs && name.find("index_elementwise_kernel") != std::string::npos) {
    family = Family::kOther;  // Its struct ends in arrays with unused slots, and not in its operands.
  } else if (pytorchs && name.find("elementwise_kernel") != std::string::npos) {
    family = Family::kElementwise;
  } else if (pytorchs && name.find("13reduce_kernel") != std::string::npos) {
    family = Family::kReduction;
  } else if (!pytorchs &&
             contains_any(name, names("gemm", "Gemm", "gemv", "Cijk_", "nvjet", "xmma", "cutlass", "flash", "fmha"))) {
    family = Family::kMatrix;
  }
  return *(known_of(kernel).family = family);
}

Signatures::Known& Signatures::known_of(KernelId kernel) {
  known_.resize(std::max(known_.size(), static_cast<size_t>(kernel) + 1));
  return known_[static_cast<size_t>(kernel)];
}

const std::vector<std::string>& Signatures::types_of(KernelId kernel) {
  const auto [entry, fresh] = types_.try_emplace(kernel);
  if (fresh) entry->second = parameter_types(demangle(dictionary_.kernels[kernel].name));
  return entry->second;
}

bool Signatures::type_may_have_pointer(KernelId kernel, uint32_t parameter) {
  const std::vector<std::string>& types = types_of(kernel);
  return parameter >= types.size() || types[parameter].find('*') != std::string::npos;
}

uint32_t Signatures::find_pointers(KernelId kernel) {
  if (dictionary_.kernels[kernel].name.empty()) return UINT32_MAX;
  uint32_t mask = 0;
  for (uint32_t i = 0; i < kMaskedParameters; ++i) mask |= type_may_have_pointer(kernel, i) ? uint32_t{1} << i : 0;
  return *(known_of(kernel).pointers = mask);
}

bool Signatures::is_const(KernelId kernel, uint32_t parameter) {
  const std::vector<std::string>& types = types_of(kernel);
  return parameter < types.size() && types[parameter].ends_with("const*");
}

bool Signatures::may_be_end(KernelId kernel, uint32_t parameter) {
  const std::vector<std::string>& types = types_of(kernel);
  return parameter >= types.size() || !types[parameter].ends_with('*') ||
         std::count(types.begin(), types.end(), types[parameter]) > 1;
}

}  // namespace hipsentry
