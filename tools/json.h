// JSON as the tool writes it.
#pragma once

#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

namespace hipsentry {

using Json = nlohmann::ordered_json;

/// All ASCII, so that no text from a trace can steer a terminal. Ends with a newline.
inline std::string json_text(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', true, Json::error_handler_t::replace) + "\n";
}

/// Throws Json::exception. Nesting that none of the tool's files has is left out.
inline Json read_json(const std::filesystem::path& path) {
  constexpr int kDeepest = 8;
  return Json::parse(std::ifstream(path), [](int depth, Json::parse_event_t, Json&) { return depth <= kDeepest; });
}

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json(nullptr);
}

}  // namespace hipsentry
