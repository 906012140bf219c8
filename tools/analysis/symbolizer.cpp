#include "tools/analysis/symbolizer.h"

#include "tools/files.h"
#include "tools/json.h"
#include "tracer/system/settings.h"

namespace hipsentry {

std::vector<Source> Symbolizer::sources_at(const Module& module, Address offset) {
  const std::string& key = module.build_id.empty() ? module.path : module.build_id;
  const auto [entry, fresh] = known_[key].try_emplace(offset);
  if (fresh) {
    DebugInfo& binary = binaries_.try_emplace(key, module).first->second;
    if (binary.is_another_build()) rebuilt_.insert(module.path);
    entry->second = binary.sources_at(offset);
  }
  return entry->second;
}

void Symbolizer::resolve(Dictionary& dictionary, StackId stack) {
  for (const FrameId id : dictionary.stacks[stack].frames) {
    Frame frame = dictionary.frames[id];
    if (!frame.sources.empty() || frame.module == ModuleId{}) continue;
    frame.sources = sources_at(dictionary.modules[frame.module], frame.offset);
    dictionary.frames.put(std::move(frame));
  }
}

void Symbolizer::load(const std::filesystem::path& folder) {
  for (const auto& path : files_named(folder, "symbols.", ".json")) {
    try {
      for (const Json& entry : read_json(path)) {
        auto& sources = known_[entry.at("binary").get<std::string>()][Address{entry.at("offset").get<uint64_t>()}];
        sources.clear();
        for (const Json& source : entry.at("sources")) {
          sources.push_back({source.at("function").get<std::string>(), source.at("file").get<std::string>(),
                             source.at("line").get<uint32_t>()});
        }
      }
    } catch (const Json::exception&) {
      continue;  // The binaries themselves are the next source.
    }
  }
}

std::filesystem::path Symbolizer::store(const std::filesystem::path& folder) const {
  Json entries = Json::array();
  for (const auto& [binary, frames] : known_) {
    for (const auto& [offset, sources] : frames) {
      if (sources.empty()) continue;
      Json& entry = entries.emplace_back(Json{{"binary", binary}, {"offset", offset.value}});
      for (const Source& source : sources)
        entry["sources"].push_back({{"function", source.function}, {"file", source.file}, {"line", source.line}});
    }
  }
  std::filesystem::path path = folder / ("symbols." + host_name() + ".json");
  write_file(path, json_text(entries));
  return path;
}

}  // namespace hipsentry
