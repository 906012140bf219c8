// `doctor --self-test`.
#include "tests/support/bed.h"

namespace hipsentry::test {
namespace {

Words results_in(const Json& doctor) {
  Words results;
  for (const Json& bug : doctor.at("self_test").at("bugs")) results.push_back(bug.at("result"));
  return results;
}

TEST_CASE("the self-test catches each of its bugs, whatever options the user has set") {
  for (const std::string& runtime : rocm_6()) {
    const Environment users = {{"HIPSENTRY_RECORD", "off"}, {"HIPSENTRY_ON_ERROR", "abort"}};
    const Folder folder;
    const Outcome outcome =
        Child(folder, {kTool, "doctor", "--self-test", "--json", "--runtime", runtime_library(runtime)},
              on_any_gpu() + users)
            .wait(std::chrono::minutes(4));
    INFO(outcome.out << outcome.err);
    const Json doctor = Json::parse(outcome.out);
    CHECK(outcome.code == 0);
    CHECK(results_in(doctor) == Words(7, "caught"));
    CHECK(text_of(doctor.at("self_test").at("runtime")) == std::filesystem::canonical(runtime_library(runtime)));
    CHECK(doctor.at("gpus").size() >= 1);
  }
}

TEST_CASE("the self-test fails where a bug goes unseen, and shows that run's output") {
  // A copy of the tool whose library does nothing.
  const Folder folder;
  const std::string copy = "mkdir bin lib && cp $0/bin/hipsentry bin && cp -r $0/share . && cp $1 lib/libhipsentry.so";
  REQUIRE(execute(folder, {"sh", "-c", copy, BUILD_DIR, kPrograms + "libstand_ins.so"}).code == 0);
  const Outcome outcome = Child(folder, {"bin/hipsentry", "doctor", "--self-test", "--no-fault"}, on_simulated_gpu())
                              .wait(std::chrono::minutes(4));
  INFO(outcome.out << outcome.err);
  CHECK(outcome.code == 1);
  CHECK(occurrences(outcome.out, "\n  missed ") == 6);
  CHECK_THAT(outcome.out, contains("    | verdict: not-attached") && contains("0 of 6 bugs were caught"));
}

TEST_CASE("the self-test says what the machine lacks") {
  const Outcome no_runtime = execute(Folder(), {kTool, "doctor", "--self-test", "--runtime", SOURCE_DIR "/LICENSE"});
  CHECK(no_runtime.code == 2);
  CHECK_THAT(no_runtime.out, contains("nothing could run: no HIP runtime loads") && !contains("were caught"));
  const Outcome no_gpu = execute(Folder(), {kTool, "doctor", "--self-test"}, {{"ROCR_VISIBLE_DEVICES", "63"}});
  CHECK(no_gpu.code == 2);
  CHECK_THAT(no_gpu.out, contains("the HIP runtime finds no GPU"));
}

}  // namespace
}  // namespace hipsentry::test
