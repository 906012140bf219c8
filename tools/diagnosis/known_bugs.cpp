#include "tools/diagnosis/known_bugs.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tools/diagnosis/setup.h"
#include "tools/files.h"
#include "tools/json.h"
#include "tracer/base/bad_input.h"
#include "tracer/base/text.h"

namespace hipsentry {
namespace {

void expect_only(const Json& object, std::span<const std::string_view> keys) {
  if (!object.is_object()) throw BadInput(fmt::format("{} is not an object", abbreviate(object.dump(), 40)));
  for (const auto& item : object.items()) {
    if (!is_one_of(item.key(), keys))
      throw BadInput(fmt::format("\"{}\" is not one of {}", item.key(), fmt::join(keys, ", ")));
  }
}

Condition read_condition(const std::string& fact, const Json& wanted) {
  constexpr auto kFacts = names("gfx", "apu", "product", "gpus", "rocm", "kernel", "driver", "mes", "cwsr", "iommu",
                                "atomics", "open_files", "max_map_count", "mismatch", "calls", "fails", "says");
  if (!is_one_of(fact, kFacts) && !is_setting(fact))
    throw BadInput(fmt::format("\"{}\" is no setting, and not one of {}", fact, fmt::join(kFacts, ", ")));
  Condition condition{fact};
  if (wanted.is_array()) {
    condition.patterns = wanted.get<std::vector<std::string>>();
  } else {
    expect_only(wanted, names("from", "before"));
    condition.from = wanted.value("from", "");
    condition.before = wanted.value("before", "");
  }
  const bool has_empty_text =
      fact == "says" &&
      (condition.patterns.empty() || std::count(condition.patterns.begin(), condition.patterns.end(), "") != 0);
  if (wanted.empty() || has_empty_text) throw BadInput(fmt::format("the condition on \"{}\" is empty", fact));
  return condition;
}

Sign read_sign(const Json& json) {
  Sign sign{.is_decisive = json.value("decisive", false)};
  for (const auto& item : json.items()) {
    if (item.key() != "decisive") sign.conditions.push_back(read_condition(item.key(), item.value()));
  }
  const auto is_symptom = [](const Condition& one) {
    return one.fact == "says" || one.fact == "fails" || one.fact == "mismatch";
  };
  if (sign.conditions.empty()) throw BadInput("an entry of \"when\" has no condition");
  if (sign.is_decisive && std::none_of(sign.conditions.begin(), sign.conditions.end(), is_symptom))
    throw BadInput("a decisive entry needs \"says\", \"fails\" or \"mismatch\", since a version alone decides nothing");
  return sign;
}

KnownBug read_bug(const Json& json) {
  expect_only(json, names("id", "what", "cure", "link", "also", "when", "unless"));
  KnownBug bug{json.at("id"), json.at("what"), json.at("cure"), json.at("link"), json.value("also", "")};
  for (const Json& sign : json.at("when").get<std::vector<Json>>()) bug.signs.push_back(read_sign(sign));
  if (json.contains("unless")) bug.unless = read_sign(json.at("unless")).conditions;
  return bug;
}

void add_file(const std::string& path, std::vector<KnownBug>& bugs) {
  if (!std::ifstream(path)) throw BadInput(fmt::format("{}: {}", path, std::strerror(errno)));
  std::string place = path;
  try {
    size_t number = 0;
    for (const Json& json : read_json(path).at("bugs").get<std::vector<Json>>()) {
      place = fmt::format("{}: bug {}", path, ++number);
      KnownBug bug = read_bug(json);
      std::erase_if(bugs, [&](const KnownBug& one) { return one.id == bug.id; });
      bugs.push_back(std::move(bug));
    }
  } catch (const Json::exception& problem) {
    const std::string_view text = problem.what();
    throw BadInput(fmt::format("{}: {}", place, text.substr(text.find(' ') + 1)));
  } catch (const BadInput& problem) {
    throw BadInput(fmt::format("{}: {}", place, problem.what()));
  }
}

}  // namespace

std::vector<KnownBug> read_known_bugs(const std::string& users_path, std::vector<std::string>& remarks) {
  std::vector<KnownBug> bugs;
  try {
    add_file(installed_folder() / "share/hipsentry/known-bugs.json", bugs);
  } catch (const BadInput& problem) {
    remarks.push_back(fmt::format("not all known bugs were matched: {}", problem.what()));
  }
  if (!users_path.empty()) add_file(users_path, bugs);
  return bugs;
}

std::vector<std::string> signatures_of(const std::vector<KnownBug>& bugs) {
  std::vector<std::string> texts;
  for (const KnownBug& bug : bugs) {
    for (const Sign& sign : bug.signs) {
      for (const Condition& one : sign.conditions) {
        if (one.fact == "says") texts.insert(texts.end(), one.patterns.begin(), one.patterns.end());
      }
    }
  }
  return texts;
}

}  // namespace hipsentry
