#include <fmt/format.h>

#include "tools/export/exporters.h"
#include "tools/json.h"
#include "tools/render/folding.h"
#include "tracer/base/text.h"
#include "tracer/report/places.h"

namespace hipsentry {
namespace {

/// Review tools match paths against the checkout, so one inside the current folder is given from there.
std::string uri_of(const std::filesystem::path& file) {
  const std::filesystem::path relative = file.lexically_normal().lexically_relative(std::filesystem::current_path());
  const bool is_inside = !relative.empty() && *relative.begin() != "..";
  std::string uri = is_inside || file.is_relative() ? "" : "file://";
  for (const char letter : (is_inside ? relative : file).native()) {
    const bool is_plain = std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
                          std::string_view("/._-~").find(letter) != std::string_view::npos;
    uri += is_plain ? std::string(1, letter) : fmt::format("%{:02X}", static_cast<unsigned char>(letter));
  }
  return uri;
}

/// In a message, brackets make a link and braces a placeholder.
Json message_of(std::string_view text) {
  std::string plain;
  for (const char letter : printable(text)) {
    if (letter == '[' || letter == ']') plain += '\\';
    plain.append(letter == '{' || letter == '}' ? 2 : 1, letter);
  }
  return {{"text", plain}};
}

/// Null if the stack has no line.
Json location_of(const Dictionary& dictionary, StackId stack, std::string_view label) {
  for (const Place& place : folded(places_of(dictionary, stack), 1)) {
    if (place.source.file.empty() || place.source.line == 0) break;
    return {
        {"physicalLocation",
         {{"artifactLocation", {{"uri", uri_of(place.source.file)}}}, {"region", {{"startLine", place.source.line}}}}},
        {"message", message_of(label)}};
  }
  return nullptr;
}

Json result_of(const FoldedFinding& entry) {
  const Finding& finding = *entry.finding;
  std::vector<std::pair<StackId, std::string>> stacks = {
      {finding.use, "used here"}, {finding.free, "freed here"}, {finding.alloc, "allocated here"}};
  for (const Related& fact : finding.related) stacks.emplace_back(fact.stack, fact.role + ": " + fact.text);
  Json result = {{"ruleId", name_of(finding.kind)},
                 {"level", name_of(finding.severity())},
                 {"message", message_of(finding.message)},
                 {"occurrenceCount", finding.count},
                 {"locations", Json::array()},
                 {"relatedLocations", Json::array()}};
  for (const auto& [stack, label] : stacks) {
    Json location = location_of(entry.process->dictionary(), stack, label);
    if (location.is_null()) continue;
    location["id"] = result["locations"].size() + result["relatedLocations"].size();
    result[result["locations"].empty() ? "locations" : "relatedLocations"].push_back(location);
  }
  return result;
}

}  // namespace

std::string sarif_log(const Report& report) {
  Json results = Json::array();
  Json rules = Json::array();
  for (const FoldedFinding& entry : fold_findings(report)) {
    results.push_back(result_of(entry));
    const Json rule = {{"id", name_of(entry.finding->kind)}};
    if (std::find(rules.begin(), rules.end(), rule) == rules.end()) rules.push_back(rule);
  }
  const Json run = {
      {"tool", {{"driver", {{"name", "hipsentry"}, {"version", HIPSENTRY_VERSION}, {"rules", rules}}}}},
      {"results", results},
      {"properties", {{"verdict", name_of(report.judgement.verdict)}, {"evidence", report.judgement.evidence}}}};
  return json_text({{"version", "2.1.0"}, {"runs", Json::array({run})}}, 2);
}

}  // namespace hipsentry
