// A run that has been packed to be sent.
#pragma once

#include <filesystem>
#include <vector>

namespace hipsentry {

/// Unpacks a tar or zip file's regular files, and returns the folders that it has made in `into`: one for each of the
/// archive's. None if the file is no archive. Throws BadInput.
std::vector<std::filesystem::path> unpack_archive(const std::filesystem::path& file, const std::filesystem::path& into);

}  // namespace hipsentry
