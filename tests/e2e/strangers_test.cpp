// A run that someone else has sent, and one that is to be sent.
#include "tests/support/logs.h"

namespace hipsentry::test {
namespace {

TEST_CASE("a run opens from an archive, from its files, and beside macOS's") {
  const Checked run(scenario("system", "double_free"), on_simulated_gpu());
  const auto report_after = [&](const std::string& preparation, const std::string& paths) {
    return execute(run.folder, {"sh", "-c", preparation + " && " + kTool + " report --json " + paths});
  };
  for (const auto& [preparation, paths] : std::vector<std::pair<std::string, std::string>>{
           {"true", "trace/*"},
           {"cd trace && for f in *; do printf '\\0\\5\\26\\7' >._$f; done && cd ..", "trace"},
           {"true", "trace/._* trace/*"},
           {"tar czf run.tar.gz trace", "run.tar.gz"},
           {"cd trace && tar cf ../flat.tar . && cd ..", "flat.tar"},
           {"/usr/bin/python3 -m zipfile -c run.zip trace", "run.zip"}}) {
    const Outcome outcome = report_after(preparation, paths);
    INFO(paths << outcome.err);
    CHECK(Json::parse(outcome.out) == run.report.json);
  }
  CHECK_THAT(report_after("tar cf - trace | head -c 3000 >cut.tar", "cut.tar").err,
             contains("cannot unpack cut.tar: it is damaged or cut short"));
  CHECK(report_after("mkdir in && cd in && cp " SOURCE_DIR
                     "/tests/data/plugin.log ../a.log && tar cPf up.tar ../a.log && rm ../a.log",
                     "up.tar")
            .code == 1);
  CHECK_FALSE(std::filesystem::exists(run.folder / "a.log"));
}

TEST_CASE("the text and the page show the environment") {
  for (const std::string& runtime : rocm_7()) {
    const Checked run(scenario(runtime, "double_free"), on_simulated_gpu() + Environment{{"HSA_XNACK", "0"}});
    for (const Words& command :
         {Words{kTool, "report", "trace"}, Words{kTool, "export", "trace", "--format", "html", "-o", "-"}}) {
      CHECK_THAT(execute(run.folder, command).out, contains(" UTC") && contains("ROCm 7.2") && contains("amdgpu, ") &&
                                                       contains("Linux ") && contains("gfx1030") &&
                                                       contains("HSA_XNACK=0"));
    }
  }
}

TEST_CASE("a bug report has the verdict, the environment and the reproducer, and nobody's name") {
  const Checked run(
      scenario("system", "double_free"),
      on_simulated_gpu() + Environment{{"ROCM_PATH", "/home/user7/rocm"}, {"HIP_NOTE", "user7's ``` <b>"}});
  const std::string page = execute(run.folder, {kTool, "export", "trace", "--format", "markdown", "-o", "-"}).out;
  CHECK_THAT(page, contains("verdict: **application**") && contains("gfx1030") && contains("```cpp\n") &&
                       contains("CHECK(hipFree("));
  CHECK_THAT(page, contains("````text\n") && contains("ROCM_PATH=rocm") && !contains("user7") && !contains("/home") &&
                       !contains(SOURCE_DIR "/"));
  CHECK_THAT(page, !contains(" " + text_of(run.report.process().at("host")) + " "));
}

}  // namespace
}  // namespace hipsentry::test
