// One file of a trace. It makes sure that whatever a line names by id has been defined earlier in the same file.
#pragma once

#include "tracer/events/dictionary.h"
#include "tracer/events/header.h"
#include "tracer/write/encoder.h"
#include "tracer/write/mapped_file.h"

namespace hipsentry {

/// Calls `visit` with each stack and kernel that the value names.
template <class T, class Visitor>
void each_id(const T& value, Visitor& visit) {
  if constexpr (kIsAnyOf<T, StackId, KernelId>) {
    visit(value);
  } else if constexpr (HasFields<T>) {
    auto visit_member = [&](Key /*key*/, const auto& member) { each_id(member, visit); };
    T::fields(value, visit_member);
  } else if constexpr (std::is_same_v<T, Event>) {
    std::visit([&](const auto& body) { each_id(body, visit); }, value);
  } else if constexpr (requires { value.has_value(); }) {
    if (value) each_id(*value, visit);
  } else if constexpr (requires { requires HasFields<typename T::value_type>; }) {
    for (const auto& element : value) each_id(element, visit);
  }
}

/// Failures throw std::system_error. Not thread-safe.
class TraceFile {
 public:
  TraceFile(std::string path, size_t capacity, const Header& header, const Dictionary& dictionary);

  /// Encodes one line, after any definitions that it needs, for `flush` to write.
  template <class... Parts>
  Encoder& draft(const Parts&... parts) {
    encoder_.clear();
    auto define_one = [&](auto id) { define(id); };
    (each_id(parts, define_one), ...);
    line_start_ = encoder_.text().size();
    encoder_.line(parts...);
    return encoder_;
  }

  /// Returns the line's length, or zero if the file is full. It then stays so.
  size_t flush();

  /// Writes a line that needs no definition and no system call, and returns its length. Any other gives zero.
  template <class... Parts>
  size_t write_at_once(const Parts&... parts) {
    bool defined = !full_;
    auto check = [&](auto id) { defined = defined && seen(id).has(id); };
    (each_id(parts, check), ...);
    if (!defined) return 0;
    encoder_.clear();
    encoder_.line(parts...);
    return file_.append_at_once(encoder_.text()) ? encoder_.text().size() : 0;
  }

  /// Writes a frame again, now that it has sources.
  void redefine(FrameId id);

  MappedFile& file() { return file_; }

 private:
  /// The ids that need no definition. Ids are small and dense.
  template <class Id>
  class Seen {
   public:
    bool has(Id id) const { return static_cast<size_t>(id) < seen_.size() && seen_[static_cast<size_t>(id)] != 0; }

    bool first_time(Id id) {
      if (has(id)) return false;
      const auto index = static_cast<size_t>(id);
      if (index >= seen_.size()) seen_.resize(2 * index + 1);
      seen_[index] = 1;
      return true;
    }

   private:
    std::vector<uint8_t> seen_ = {1};
  };

  const Seen<StackId>& seen(StackId /*id*/) const { return stacks_; }
  const Seen<KernelId>& seen(KernelId /*id*/) const { return kernels_; }
  void define(StackId id);
  void define(KernelId id);
  void define_module_of(FrameId id);

  bool full_ = false;
  Seen<StackId> stacks_;
  Seen<KernelId> kernels_;
  Encoder encoder_;
  MappedFile file_;
  size_t line_start_ = 0;  ///< In the draft, after the definitions.
  Seen<ModuleId> modules_;
  Seen<FrameId> frames_;
  const Dictionary& dictionary_;
};

}  // namespace hipsentry
