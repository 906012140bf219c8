// Stored inputs: the released trace format, its schema, and malformed bytes.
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

TEST_CASE("a code object that is cut short or scrambled gives no more kernels than it has") {
  const std::string bundle = read_file(kPrograms + "kernels.hsaco");
  const std::string image =
      bundle.substr(bundle.find("\x7f"
                                "ELF"));
  constexpr size_t kKernels = 12;
  CHECK(read_as_code_object(image) == kKernels);
  for (size_t at = 0; at < 6000; at += 13) {
    std::string scrambled = image;
    scrambled[at] = '\xff';
    CHECK(read_as_code_object(image.substr(0, at)) + read_as_code_object(scrambled) <= 2 * kKernels);
  }
}

}  // namespace
}  // namespace hipsentry::test
