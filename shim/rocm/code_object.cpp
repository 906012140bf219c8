#include "shim/rocm/code_object.h"

#include <elf.h>

#include <cstring>
#include <nlohmann/json.hpp>
#include <optional>

#include "tracer/base/values.h"

namespace hipsentry {
namespace {

using Found = std::function<void(std::string_view name, const Layout& layout)>;

/// Follows {"amdhsa.kernels": [{".name": ..., ".args": [{".offset": ..., ".size": ..., ".value_kind": ...}]}]}
/// as a stream, since a library's metadata can run to many megabytes.
class MetadataReader final : public nlohmann::json::json_sax_t {
 public:
  explicit MetadataReader(const Found& found) : found_(found) {}

  bool start_object(size_t /*size*/) override { return descend(); }
  bool start_array(size_t /*size*/) override { return descend(); }
  bool end_array() override { return ascend(); }

  bool end_object() override {
    if (in_argument()) end_argument();
    if (in_kernel()) end_kernel();
    return ascend();
  }

  bool key(std::string& text) override {
    keys_[depth_] = text;
    return true;
  }

  bool string(std::string& text) override {
    if (in_kernel() && keys_[depth_] == ".name") name_ = text;
    if (in_argument() && keys_[depth_] == ".value_kind") value_kind_ = text;
    // The first key has what the compiler has proved, and the second what the source promises.
    if (in_argument() && (keys_[depth_] == ".actual_access" || keys_[depth_] == ".access")) {
      if (text == "read_only") effect_ = Effect::kRead;
      if (text == "write_only") effect_ = Effect::kWrite;
    }
    return true;
  }

  bool number_unsigned(uint64_t number) override {
    if (in_argument() && keys_[depth_] == ".offset") offset_ = number;
    if (in_argument() && keys_[depth_] == ".size") size_ = number;
    return true;
  }

  bool number_integer(int64_t number) override { return number_unsigned(static_cast<uint64_t>(number)); }
  bool number_float(double /*number*/, const std::string& /*text*/) override { return true; }
  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool binary(binary_t& /*bytes*/) override { return true; }
  bool parse_error(size_t /*at*/, const std::string& /*token*/, const nlohmann::json::exception& /*error*/) override {
    return false;
  }

 private:
  static constexpr size_t kKernelDepth = 3;
  static constexpr size_t kArgumentDepth = 5;
  static constexpr uint64_t kLargestArguments = 64 << 10;

  bool in_kernels() const { return keys_[1] == "amdhsa.kernels"; }
  bool in_kernel() const { return depth_ == kKernelDepth && in_kernels(); }
  bool in_argument() const { return depth_ == kArgumentDepth && in_kernels() && keys_[kKernelDepth] == ".args"; }

  bool descend() {
    if (depth_ + 1 == keys_.size()) return false;
    keys_[++depth_].clear();
    return true;
  }

  bool ascend() {
    --depth_;
    return true;
  }

  void end_argument() {
    if (!value_kind_.starts_with("hidden_")) {
      sound_ = sound_ && offset_ && size_ && *offset_ <= kLargestArguments && *size_ <= kLargestArguments;
      if (sound_) {
        layout_.push_back({static_cast<uint32_t>(*offset_), static_cast<uint32_t>(*size_),
                           value_kind_ == "global_buffer" && *size_ == sizeof(void*), effect_});
      }
    }
    offset_ = size_ = std::nullopt;
    value_kind_.clear();
    effect_ = Effect::kUnknown;
  }

  void end_kernel() {
    if (sound_ && !name_.empty()) found_(name_, layout_);
    name_.clear();
    layout_.clear();
    sound_ = true;
  }

  const Found& found_;
  std::array<std::string, 16> keys_;
  size_t depth_ = 0;
  std::string name_;
  Layout layout_;
  bool sound_ = true;
  std::optional<uint64_t> offset_;
  std::optional<uint64_t> size_;
  std::string value_kind_;
  Effect effect_ = Effect::kUnknown;
};

std::string_view slice(std::string_view bytes, uint64_t offset, uint64_t size) {
  return offset <= bytes.size() && size <= bytes.size() - offset ? bytes.substr(offset, size) : std::string_view{};
}

template <class T>
std::optional<T> struct_at(std::string_view bytes, uint64_t offset) {
  const std::string_view part = slice(bytes, offset, sizeof(T));
  if (part.empty()) return std::nullopt;
  T value;
  std::memcpy(&value, part.data(), sizeof value);
  return value;
}

void read_notes(std::string_view notes, const Found& found) {
  constexpr uint32_t kMetadataNote = 32;
  for (uint64_t offset = 0; const auto note = struct_at<Elf64_Nhdr>(notes, offset);) {
    const uint64_t content = offset + sizeof *note + round_up(note->n_namesz, 4);
    if (note->n_type == kMetadataNote && slice(notes, offset + sizeof *note, note->n_namesz).starts_with("AMDGPU")) {
      const std::string_view packed = slice(notes, content, note->n_descsz);
      MetadataReader reader(found);
      nlohmann::json::sax_parse(packed.begin(), packed.end(), &reader, nlohmann::json::input_format_t::msgpack, false);
    }
    offset = content + round_up(note->n_descsz, 4);
  }
}

}  // namespace

void read_kernel_layouts(std::string_view image, const Found& found) {
  const auto header = struct_at<Elf64_Ehdr>(image, 0);
  if (!header || !image.starts_with(ELFMAG) || header->e_ident[EI_CLASS] != ELFCLASS64) return;
  const std::string_view segments = slice(image, header->e_phoff, uint64_t{header->e_phnum} * sizeof(Elf64_Phdr));
  for (uint64_t offset = 0; const auto segment = struct_at<Elf64_Phdr>(segments, offset);
       offset += sizeof(Elf64_Phdr)) {
    if (segment->p_type == PT_NOTE) read_notes(slice(image, segment->p_offset, segment->p_filesz), found);
  }
}

}  // namespace hipsentry
