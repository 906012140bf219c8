// Host versions of the kernels in tests/programs/kernels.h and in the example. They make the same accesses.
#include "kernels.h"
#include "signals.h"

namespace softgpu {
namespace {

void touch(const Accessor& gpu, const Arguments& arguments) { gpu.read(arguments.get(0), 1); }

void poke(const Accessor& gpu, const Arguments& arguments) {
  *gpu.write(arguments.get(0) + arguments.get(1), 1) = arguments.get<char>(2);
}

void chase(const Accessor& gpu, const Arguments& arguments) {
  uintptr_t target = 0;
  std::memcpy(&target, gpu.read(arguments.get(0), sizeof target), sizeof target);
  gpu.read(target, 1);
}

void read_when_told(const Accessor& gpu, const Arguments& arguments) {
  wait_until([&] { return *static_cast<const volatile char*>(gpu.read(arguments.get(1), 1)) != 0; });
  gpu.read(arguments.get(0), 1);
}

void scale_rows(const Accessor& gpu, const Arguments& arguments) {
  const auto count = arguments.get<uint32_t>(1);
  auto* values = reinterpret_cast<float*>(gpu.write(arguments.get(0), count * sizeof(float)));
  for (uint32_t i = 0; i < count; ++i) values[i] *= 2;
}

}  // namespace

Behaviour test_behaviour(std::string_view name) {
  const auto has = [&](std::string_view part) { return name.find(part) != std::string_view::npos; };
  if (has("touch")) return touch;
  if (has("poke")) return poke;
  if (has("chase")) return chase;
  if (has("read_when_told")) return read_when_told;
  if (has("scale_rows")) return scale_rows;
  return nullptr;
}

}  // namespace softgpu
