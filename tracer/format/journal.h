// One file of a trace. It makes sure that whatever a line names by id has been defined earlier in the same file.
#pragma once

#include "tracer/dictionary.h"
#include "tracer/format/encoder.h"
#include "tracer/format/header.h"
#include "tracer/format/mapped_file.h"

namespace hipsentry {

/// Failures throw std::system_error. Not thread-safe.
class Journal {
 public:
  Journal(std::string path, size_t capacity, const Header& header, const Dictionary& dictionary);

  /// Writes the encoder's one line, after any definitions that it needs. False if the file is full, and stays so.
  bool write(const Encoder& line);

  /// Writes a frame again, now that it has sources.
  void redefine(FrameId id);

  MappedFile& file() { return file_; }

 private:
  /// The ids that have been written. Ids are small and dense.
  class Seen {
   public:
    template <class Id>
    bool first_time(Id id) {
      const auto index = static_cast<size_t>(id);
      if (index < seen_.size() && seen_[index]) return false;
      if (index >= seen_.size()) seen_.resize(2 * index + 1);
      seen_[index] = true;
      return index != 0;
    }

   private:
    std::vector<bool> seen_;
  };

  [[gnu::cold]] void define(StackId id);
  [[gnu::cold]] void define(KernelId id);
  void define_module_of(FrameId id);
  bool flush(std::string_view line);

  const Dictionary& dictionary_;
  MappedFile file_;
  Encoder definitions_;
  Seen modules_;
  Seen frames_;
  Seen stacks_;
  Seen kernels_;
  bool full_ = false;
};

}  // namespace hipsentry
