#include "tracer/report/suppressions.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <fnmatch.h>

#include <cstdio>
#include <cstring>
#include <nlohmann/json.hpp>

#include "tracer/base/bad_input.h"
#include "tracer/base/text.h"
#include "tracer/report/places.h"

namespace hipsentry {
namespace {

/// Brackets stand for themselves, as in `name[abi:cxx11]` and `operator[]`, or else for a set of characters.
bool matches(const std::string& pattern, std::string_view text) {
  std::string literal;
  for (const char letter : pattern) literal += letter == '[' ? std::string("\\[") : std::string(1, letter);
  const std::string whole(text);
  return pattern.empty() || fnmatch(literal.c_str(), whole.c_str(), 0) == 0 ||
         fnmatch(pattern.c_str(), whole.c_str(), 0) == 0;
}

bool matches_path(const std::string& pattern, std::string_view path) {
  return matches(pattern, path) || matches(pattern, base_name(path));
}

bool matches_place(const Suppression& rule, const Place& place) {
  return (matches(rule.function, place.source.function) || matches(rule.function, place.short_function())) &&
         matches_path(rule.file, place.source.file) && matches_path(rule.module, place.module) &&
         rule.line.value_or(place.source.line) == place.source.line;
}

Suppression read_rule(const nlohmann::json& json) {
  if (!json.is_object()) throw BadInput("it is not an object");
  Suppression rule;
  const std::map<std::string, std::string*> members = {{"kind", &rule.kind},
                                                       {"function", &rule.function},
                                                       {"file", &rule.file},
                                                       {"module", &rule.module},
                                                       {"message", &rule.message}};
  bool any = false;
  for (const auto& item : json.items()) {
    if (item.key() == "comment") continue;
    if (item.key() == "line") {
      if (!item.value().is_number_unsigned() || item.value() > UINT32_MAX)
        throw BadInput("\"line\" is not a line's number");
      rule.line = item.value().get<uint32_t>();
      continue;
    }
    const auto member = members.find(item.key());
    if (member == members.end()) {
      throw BadInput(fmt::format("\"{}\" is not one of kind, function, file, line, module, message, comment",
                                 printable(item.key())));
    }
    if (!item.value().is_string()) throw BadInput(fmt::format("\"{}\" is not a string", item.key()));
    *member->second = item.value().get<std::string>();
    any = any || !member->second->empty();
  }
  if (!any) throw BadInput("it has no pattern, and would hide every finding");
  constexpr auto kKinds = enum_names(Kind{});
  if (std::none_of(kKinds.begin(), kKinds.end(), [&](std::string_view kind) { return matches(rule.kind, kind); })) {
    throw BadInput(fmt::format("the kind \"{}\" is not one of {}", printable(rule.kind), fmt::join(kKinds, ", ")));
  }
  return rule;
}

}  // namespace

std::vector<Suppression> read_suppressions(const std::string& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) throw BadInput(fmt::format("{}: {}", path, std::strerror(errno)));
  nlohmann::json json;
  try {
    json = nlohmann::json::parse(file.get(), nullptr, true, true);
  } catch (const nlohmann::json::exception& problem) {
    const std::string_view text = problem.what();
    throw BadInput(fmt::format("{}: {}", path, text.substr(text.find(' ') + 1)));
  }
  if (!json.is_array())
    throw BadInput(fmt::format(R"({}: expected an array of rules, such as [{{"kind": "leak"}}])", path));
  std::vector<Suppression> rules;
  for (const auto& entry : json) {
    try {
      rules.push_back(read_rule(entry));
    } catch (const BadInput& problem) {
      throw BadInput(fmt::format("{}: rule {}: {}", path, rules.size() + 1, problem.what()));
    }
  }
  return rules;
}

bool is_suppressed(const Finding& finding, const Dictionary& dictionary, const std::vector<Suppression>& rules) {
  return std::any_of(rules.begin(), rules.end(), [&](const Suppression& rule) {
    if (!matches(rule.kind, name_of(finding.kind)) || !matches(rule.message, finding.message)) return false;
    if (rule.function.empty() && rule.file.empty() && rule.module.empty() && !rule.line) return true;
    for (const StackId stack : {finding.use, finding.free, finding.alloc}) {
      for (const Place& place : places_of(dictionary, stack)) {
        if (matches_place(rule, place)) return true;
      }
    }
    return false;
  });
}

}  // namespace hipsentry
