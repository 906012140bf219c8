// Stored inputs: the released trace format, its schema, and malformed bytes.
#include <set>

#include "tests/fuzz/targets.h"
#include "tests/support/bed.h"

namespace hipsentry::test {
namespace {

const std::string kFormat1 = SOURCE_DIR "/tests/data/format-1";

TEST_CASE("a trace of format 1 opens, whole") {
  const Folder folder;
  for (const std::string command : {"report", "replay"}) {
    const Findings report = ask_tool(folder, {command, kFormat1});
    CHECK(report.json.at("problems").empty());
    CHECK(report.errors() == Words{"use-after-free", "gpu-fault", "double-free", "use-after-free", "vmm-no-access"});
    CHECK(report.of("use-after-free").at(0).at("offset") == 0x8f000);
    CHECK(report.of("use-after-free").at(0).at("stacks").at("free").at(0).at("function") == "Cache::reset() const");
  }
}

struct Properties {
  Json json = Json::object();

  template <class T>
  static Json schema_of() {
    if constexpr (std::is_same_v<T, bool>) {
      return {{"type", "boolean"}};
    } else if constexpr (kIsAnyOf<T, Address, Handle>) {
      return {{"$ref", "#/$defs/hex"}};
    } else if constexpr (NamedEnum<T>) {
      return {{"enum", enum_names(T{})}};
    } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      return {{"type", "integer"}};
    } else if constexpr (kIsAnyOf<T, Name, std::string>) {
      return {{"type", "string"}};
    } else if constexpr (kIsAnyOf<T, Site, Block, Use, Operand, Error, Range>) {
      return {{"$ref", "#/$defs/" + name_of_struct<T>()}};
    } else if constexpr (HasFields<T>) {
      return {{"type", "object"}, {"properties", of<T>()}};
    } else if constexpr (requires(T value) { value.has_value(); }) {
      return schema_of<typename T::value_type>();
    } else {
      return {{"type", "array"}, {"items", schema_of<typename T::value_type>()}};
    }
  }

  template <class T>
  static std::string name_of_struct() {
    return std::is_same_v<T, Site>      ? "site"
           : std::is_same_v<T, Block>   ? "block"
           : std::is_same_v<T, Use>     ? "use"
           : std::is_same_v<T, Operand> ? "operand"
           : std::is_same_v<T, Error>   ? "error"
                                        : "range";
  }

  template <class T>
  static Json of() {
    Properties properties;
    const T value{};
    T::fields(value, properties);
    return properties.json;
  }

  template <class T>
  void operator()(Key key, const T& /*value*/) {
    json[std::string(key.name())] = schema_of<T>();
  }
};

template <class... Lines>
void add_lines(std::string& text, bool events, const std::variant<Lines...>* /*kinds*/) {
  const auto add = [&](std::string_view tag, const Json& properties) {
    Json line = {{"properties", {{"event", {{"const", tag}}}}}};
    line["properties"].update(properties);
    if (events) line["$ref"] = "#/$defs/record";
    text += (text.ends_with('[') ? "\n  " : ",\n  ") + line.dump();
  };
  (add(Lines::kTag, Properties::of<Lines>()), ...);
}

template <class... Structs>
std::string definitions() {
  return (... + (",\n  \"" + Properties::name_of_struct<Structs>() +
                 "\": " + Json{{"type", "object"}, {"properties", Properties::of<Structs>()}}.dump()));
}

TEST_CASE("the schema says what the code writes") {
  Json record = Properties::of<Site>();
  record.update(Properties::of<Caller>());
  std::string schema = R"({"$schema": "https://json-schema.org/draft/2020-12/schema",
 "title": "One line of a hipsentry trace", "type": "object", "required": ["event"],
 "$defs": {
  "hex": {"type":"string","pattern":"^0x[0-9a-f]+$"},
  "record": )" + Json{{"required", {"seq", "time", "tid"}}, {"properties", record}}.dump() +
                       definitions<Site, Block, Use, Operand, Error, Range>() + "},\n \"oneOf\": [";
  add_lines(schema, false, static_cast<std::variant<Header, Module, Frame, Stack, Kernel, Finding>*>(nullptr));
  add_lines(schema, true, static_cast<Event*>(nullptr));
  add_lines(schema, false, static_cast<State*>(nullptr));
  schema += "]}\n";
  put_file(BUILD_DIR "/trace.schema.json", schema);
  INFO("if the change is meant, copy " BUILD_DIR "/trace.schema.json to docs");
  CHECK((schema == read_file(SOURCE_DIR "/docs/trace.schema.json")));

  const Outcome validated = execute(Folder(), {"/usr/bin/python3", "-c", R"(
import glob, json, sys, jsonschema
validator = jsonschema.Draft202012Validator(json.load(open(sys.argv[1])))
lines = [json.loads(line) for path in glob.glob(sys.argv[2] + "/*.jsonl") for line in open(path) if line.strip()]
print(len(lines) > 100, all(map(validator.is_valid, lines)), validator.is_valid({"event": "free", "address": 7})))",
                                               BUILD_DIR "/trace.schema.json", kFormat1});
  CHECK(validated.out + validated.err == "True True False\n");
}

std::map<std::string, Layout> kernels_in(const std::string& image) {
  std::map<std::string, Layout> kernels;
  read_kernel_layouts(image, [&](std::string_view name, const Layout& layout) { kernels.emplace(name, layout); });
  return kernels;
}

TEST_CASE("a damaged code object gives its kernels unchanged or not at all, but for the one that is hit") {
  const std::string bundle = read_file(kPrograms + "kernels.hsaco");
  const std::string image = bundle.substr(bundle.find("\177ELF"));
  const std::map<std::string, Layout> whole = kernels_in(image);
  REQUIRE(whole.size() == 17);
  const auto changed_in = [&](const std::map<std::string, Layout>& kernels) {
    return std::count_if(kernels.begin(), kernels.end(), [&](const auto& kernel) {
      return !whole.contains(kernel.first) || whole.at(kernel.first) != kernel.second;
    });
  };
  std::set<size_t> counts;
  for (size_t at = 0; at < 6000; at += 13) {
    std::string scrambled = image;
    scrambled[at] = '\xff';
    const auto kernels = kernels_in(scrambled);
    counts.insert(kernels.size());
    CHECK(changed_in(kernels) <= 1);
    CHECK(changed_in(kernels_in(image.substr(0, at))) == 0);
  }
  CHECK(counts.size() > 3);  // The damage did reach the metadata.
}

TEST_CASE("a packed trace that is cut short is read up to there") {
  const auto [pack, suffix] = GENERATE(std::pair{"gzip", ".gz"}, std::pair{"zstd -q --rm", ".zst"});
  const Folder folder;
  std::string trace = R"({"event":"header","format":1,"process":"p","segment":0,"checkpoint":true,"history":8})"
                      "\n";
  const int events = suffix == std::string(".gz") ? 300 : 20'000;  // zstd can unpack only whole blocks of 128 KiB.
  for (int seq = 1; seq <= events; ++seq)
    trace += R"({"event":"notice","seq":)" + std::to_string(seq) +
             R"(,"time":0,"tid":1,"text":"x"})"
             "\n";
  put_file(folder / "p.000000.jsonl", trace);
  REQUIRE(execute(folder, {"sh", "-c", std::string(pack) + " p.* && truncate -s -30 p.*"}).code == 0);
  const Findings report = ask_tool(folder, {"replay", std::string("p.000000.jsonl") + suffix});
  CHECK(report.process().at("events_read") > events * 3 / 4);
  CHECK_THAT(text_of(report.json.at("problems")), contains("cut short"));
}

TEST_CASE("a finding that was stored without its kind of memory is still shown as a mapping's") {
  const Folder folder;
  CHECK_THAT(execute(folder, {kTool, "report", kFormat1}).out, contains("mapped here"));
}

}  // namespace
}  // namespace hipsentry::test
