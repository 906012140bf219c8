#include "tools/render/suppression_rules.h"

#include "tools/json.h"
#include "tracer/base/text.h"
#include "tracer/report/places.h"

namespace hipsentry {
namespace {

/// A pattern that matches only the text. Brackets already stand for themselves.
std::string literally(std::string_view text) {
  std::string pattern;
  for (const char letter : text)
    pattern.append(letter == '*' || letter == '?' || letter == '\\' ? "\\" : "").push_back(letter);
  return pattern;
}

/// Sizes, addresses and times differ from run to run.
std::string with_any_numbers(std::string_view message) {
  const size_t first = message.find_first_of("0123456789");
  if (first == std::string_view::npos) return literally(message);
  return first > 0 ? literally(message.substr(0, first)) + "*"
                   : "*" + literally(message.substr(message.rfind(' ') + 1));
}

Json rule_for(const Finding& finding, const Dictionary& dictionary) {
  Json rule = {{"kind", name_of(finding.kind)}};
  for (const StackId stack : {finding.use, finding.free, finding.alloc}) {
    for (const Place& place : folded(places_of(dictionary, stack), 1)) {
      const Source& source = place.source;
      if (!source.function.empty()) rule["function"] = literally(place.short_function());
      if (source.file.empty() && !place.module.empty()) rule["module"] = literally(base_name(place.module));
      if (!source.file.empty()) rule.update({{"file", literally(base_name(source.file))}, {"line", source.line}});
      return rule;
    }
  }
  rule["message"] = with_any_numbers(finding.message);
  return rule;
}

}  // namespace

std::string suppression_rules(const Report& report) {
  Json rules = Json::array();
  report.each_finding([&](const ProcessReport& process, const Finding& finding) {
    const Json rule = rule_for(finding, process.dictionary());
    if (std::find(rules.begin(), rules.end(), rule) == rules.end()) rules.push_back(rule);
  });
  return json_text(rules, 2);
}

}  // namespace hipsentry
