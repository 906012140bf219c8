// The things that a trace writes once and then names by id: modules, frames, stacks and kernels.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "tracer/base/values.h"

namespace hipsentry {

struct Module {
  ModuleId id{};
  std::string path;
  std::string build_id;
  Address base;
  HIPSENTRY_LINE("module", ("id", id), ("path", path), ("build_id", build_id), ("base", base))
};

struct Source {
  std::string function;
  std::string file;
  uint32_t line = 0;
  HIPSENTRY_FIELDS(("function", function), ("file", file), ("line", line))
};

/// A return address inside a module, or a line of Python. A native frame has sources once it is symbolized:
/// one for each inlined function, innermost first.
struct Frame {
  FrameId id{};
  ModuleId module{};
  Address offset;
  bool python = false;
  std::vector<Source> sources;
  HIPSENTRY_LINE("frame", ("id", id), ("module", module), ("offset", offset), ("python", python), ("sources", sources))
};

struct Stack {
  StackId id{};
  std::vector<FrameId> frames;  ///< Innermost first.
  std::string node;             ///< The node of PyTorch's backward pass that the thread was running, if any.
  StackId forward{};            ///< Where the forward pass made that node.
  HIPSENTRY_LINE("stack", ("id", id), ("frames", frames), ("node", node), ("forward", forward))
};

struct Kernel {
  KernelId id{};
  std::string name;
  std::vector<std::string> parameters;  ///< Their names, which only a log gives.
  HIPSENTRY_LINE("kernel", ("id", id), ("name", name), ("parameters", parameters))
};

template <class Entry>
class Table {
 public:
  using Id = decltype(Entry::id);

  /// Gives the entry the next id.
  Id add(Entry entry) {
    const Id id{static_cast<uint32_t>(entries_.size() + 1)};
    entry.id = id;
    put(std::move(entry));
    return id;
  }

  void put(Entry entry) {
    const Id id = entry.id;
    entries_.insert_or_assign(id, std::move(entry));
  }

  /// An unknown id gives an empty entry.
  const Entry& operator[](Id id) const {
    const auto found = entries_.find(id);
    return found != entries_.end() ? found->second : empty_;
  }

  size_t size() const { return entries_.size(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  std::unordered_map<Id, Entry> entries_;
  Entry empty_;
};

struct Dictionary {
  Table<Module> modules;
  Table<Frame> frames;
  Table<Stack> stacks;
  Table<Kernel> kernels;

  /// The kernel's demangled name, cut to a length that suits a message.
  std::string kernel_name(KernelId id) const;
};

}  // namespace hipsentry
