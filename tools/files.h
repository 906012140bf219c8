// The tool's dealings with files and folders, other than reading traces.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace hipsentry {

/// Replaces the file all at once, so a failure loses nothing. The new file is private to the user. Throws BadInput.
void write_file(const std::filesystem::path& path, std::string_view content);

/// The regular files in the folder whose names have this start and end, sorted.
std::vector<std::filesystem::path> files_named(const std::filesystem::path& folder, std::string_view start,
                                               std::string_view end);

/// A new, private folder. Throws BadInput.
std::filesystem::path temporary_folder();

/// The path itself if it is a folder, and otherwise the folder that it is in.
std::filesystem::path folder_of(const std::filesystem::path& path);

/// The folder that has the tool's bin, lib and share.
std::filesystem::path installed_folder();

}  // namespace hipsentry
