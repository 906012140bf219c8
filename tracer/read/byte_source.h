// A file's bytes, unpacked if it is gzip or zstd.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace hipsentry {

/// Fills some of the buffer, and returns how many bytes that was. Zero is the end. Throws BadInput.
using ByteSource = std::function<size_t(char* buffer, size_t size)>;

/// The path "-" is standard input. `consumed` follows how much of the file has been read, and must outlive the source.
/// Throws BadInput.
ByteSource unpacked_file(const std::string& path, uint64_t& consumed);

}  // namespace hipsentry
