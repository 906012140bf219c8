// Picks the pointers, and the words that may be pointers, out of a launch's arguments.
#pragma once

#include <set>
#include <span>

#include "shim/gpu/kernel_layout.h"
#include "shim/record/known_addresses.h"
#include "tracer/events/events.h"

namespace hipsentry {

struct KnownKernel {
  KernelId id{};
  bool needs_members = true;  ///< False if the checks do not ask where a word lies in its struct.
  std::optional<std::span<const Parameter>> layout;  ///< In a LayoutStore.
};

/// Keeps one copy of each layout, for as long as it lives. Call with no lock held.
class LayoutStore {
 public:
  const Layout* keep(const Layout& layout);

 private:
  std::set<Layout> layouts_;  ///< Guarded by the CallLock.
};

/// A launch gives its arguments as an array of pointers, or packed in a buffer.
struct KernelArguments {
  /// `extra` is what the runtimes call the list that describes such a buffer.
  KernelArguments(void** each, void** extra) : pointers(each), buffer(extra != nullptr ? buffer_in(extra) : "") {}
  explicit KernelArguments(std::string_view packed) : buffer(packed) {}

  void** pointers = nullptr;
  std::string_view buffer;

 private:
  static std::string_view buffer_in(void** extra);
};

HIPSENTRY_FREQUENT Launch launch_of(const KnownKernel& kernel, Handle stream, Dimensions grid, Dimensions block,
                                    KernelArguments arguments, const KnownAddresses& known);
NodeWork kernel_work(const KnownKernel& kernel, KernelArguments arguments, const KnownAddresses& known);

}  // namespace hipsentry
