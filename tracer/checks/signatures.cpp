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

Family family_by_name(std::string_view kernel) {
  if (kernel.starts_with("triton_")) return Family::kGenerated;
  const auto has = [&](auto... parts) { return contains_any(kernel, names(parts...)); };
  if (!kernel.starts_with("_ZN2at6native")) {
    const bool is_matrix = has("gemm", "Gemm", "gemv", "Cijk_", "nvjet", "xmma", "cutlass", "flash", "fmha");
    return is_matrix ? Family::kMatrix : Family::kOther;
  }
  // This one's struct ends in arrays with unused slots, and not in its operands.
  if (has("index_elementwise_kernel")) return Family::kOther;
  if (has("elementwise_kernel")) return Family::kElementwise;
  if (has("13reduce_kernel")) return Family::kReduction;
  return has("layer_norm", "LayerNorm", "GammaBeta") ? Family::kLayerNorm : Family::kOther;
}

Family Signatures::find_family(KernelId kernel) {
  const std::string& name = dictionary_.kernels[kernel].name;
  if (name.empty()) return Family::kOther;  // An id that a damaged trace never defined may be huge.
  return *(known_of(kernel).family = family_by_name(name));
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
