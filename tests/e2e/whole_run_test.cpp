// No verdict is clean unless the whole run was seen, and the right process is blamed.
#include <csignal>

#include "tests/support/job.h"

namespace hipsentry::test {
namespace {

std::string as_command(const Words& words) {
  std::string command;
  for (const std::string& word : words) command += word + " ";
  return command;
}

void expect_unknown(const Findings& report, const std::string& says) {
  CHECK(report.verdict() == "unknown");
  CHECK_THAT(text_of(report.json.at("problems")), contains(says));
}

TEST_CASE("two folders are both reported, whichever is older") {
  const Checked older(scenario("system", "double_free"), on_simulated_gpu());
  const Checked newer(scenario("system", "double_free", true), on_simulated_gpu());
  CHECK(ask_tool(older.folder, {"report", "trace", newer.folder / "trace"}).errors() == Words{"double-free"});
}

TEST_CASE("a hand preload's earlier run of the same program is left out, and nothing else is") {
  const Folder folder;
  const Environment gpu = preloaded(on_simulated_gpu());
  execute(folder, scenario("system", "double_free"), gpu);
  execute(folder, scenario("system", "double_free", true), gpu);
  CHECK(ask_tool(folder, {"report", "trace"}).verdict() == "clean");
  CHECK_THAT(text_of(ask_tool(folder, {"report", "trace"}).json.at("remarks")), contains("1 with errors"));
  CHECK(ask_tool(folder, {"report", "trace", "--all-runs"}).verdict() == "application");

  execute(folder,
          {"sh", "-c",
           as_command(scenario("system", "double_free")) + "; " + as_command(scenario("system", "double_free", true)) +
               "; true"},
          gpu);
  execute(folder, job({"drops"}), preloaded(for_late_loading("system")));
  CHECK(ask_tool(folder, {"report", "trace"}).errors() == Words{"double-free"});
}

TEST_CASE("missing ranks and deleted files are not clean") {
  const std::string rank = "RANK=$r WORLD_SIZE=4 " + as_command(scenario("system", "double_free", true));
  expect_unknown(Checked({"sh", "-c", "for r in 0 3; do " + rank + "; done"}, on_simulated_gpu()).report,
                 "no trace of ranks 1-2");

  const Checked whole({"sh", "-c", "for r in 0 1 2 3; do " + rank + "; done"}, on_simulated_gpu());
  CHECK(whole.report.verdict() == "clean");
  CHECK_THAT(whole.outcome.err, contains("ranks 0-3 (scenarios-system"));
  CHECK(lines_of(whole.outcome.err).size() < 10);
  for (const std::string& file : whole.folder.files("trace", ".rank2.")) std::filesystem::remove(file);
  expect_unknown(ask_tool(whole.folder, {"report", "trace"}), "whose files are gone");
  CHECK(ask_tool(whole.folder, {"report", "trace", "--rank", "1"}).verdict() == "clean");

  const Checked rotated(job({"drops"}), for_late_loading("system") + Environment{{"STEPS", "400"}},
                        {"--max-trace", "2M"});
  CHECK(rotated.report.verdict() == "clean");
  expect_unknown(ask_tool(rotated.folder, {"replay", "trace", "--until", "5"}), "nothing of pid");
  const Words files = rotated.folder.files("trace", ".0000");
  std::filesystem::remove(files.back());
  expect_unknown(ask_tool(rotated.folder, {"report", "trace"}), "the files of the last are gone");
  expect_unknown(ask_tool(rotated.folder, {"replay", "trace", "--until", "99999999"}),
                 "the files of the last are gone");
}

TEST_CASE("the ranks of an MPI or Slurm job that have no trace are named") {
  const std::string variables = GENERATE("OMPI_COMM_WORLD_RANK=$r OMPI_COMM_WORLD_SIZE=3", "PMI_RANK=$r PMI_SIZE=3",
                                         "SLURM_PROCID=$r SLURM_STEP_NUM_TASKS=3");
  const std::string rank = variables + " " + as_command(scenario("system", "double_free", true));
  const Checked partial({"sh", "-c", "for r in 0 2; do " + rank + "; done"}, on_simulated_gpu());
  CHECK_THAT(partial.outcome.err, contains("no trace of rank 1,"));
  CHECK_THAT(text_of(partial.report.json.at("remarks")), contains("no trace of rank 1,"));
  CHECK(partial.report.verdict() == "clean");

  const Checked whole({"sh", "-c", "for r in 0 1 2; do " + rank + "; done"}, on_simulated_gpu());
  CHECK_THAT(whole.outcome.err, contains("ranks 0-2") && !contains("no trace"));
}

TEST_CASE("a run expects no other rank if a launcher has started it, and goes by the inner of two launchers") {
  const Environment second_of_four = {{"SLURM_PROCID", "1"}, {"SLURM_STEP_NUM_TASKS", "4"}};
  const Checked one(scenario("system", "double_free", true), on_simulated_gpu() + second_of_four);
  CHECK_THAT(one.outcome.err, contains("rank 1") && !contains("no trace"));
  CHECK_THAT(text_of(one.report.json.at("remarks")), contains("no trace of ranks 0"));

  const Checked inner(scenario("system", "double_free", true),
                      on_simulated_gpu() + second_of_four + Environment{{"RANK", "0"}, {"WORLD_SIZE", "1"}});
  CHECK_THAT(text_of(inner.report.json), !contains("no trace"));
}

TEST_CASE("a command's success does not excuse a crash, a process that goes on, or another run that saw nothing") {
  const std::string crashes = as_command(scenario("system", "host_writes_null")) + "; true";
  const Checked seen({"sh", "-c", crashes}, on_simulated_gpu(), {"--deep"});
  CHECK(seen.report.verdict() == "unknown");
  CHECK_THAT(text_of(seen.report.json.at("evidence")), contains("SIGSEGV"));
  // Without --deep, that looks like a worker which its parent has killed.
  const Checked unseen({"sh", "-c", crashes}, on_simulated_gpu());
  CHECK_THAT(text_of(unseen.report.json.at("remarks")), contains("1 process did not exit with 0"));

  const Folder folder;
  const std::string goes_on = as_command(job({"drops", "waits"})) + "& until ls trace/*0.jsonl; do sleep 0.1; done";
  Child launcher(folder, {kTool, "run", "-o", "trace", "--", "sh", "-c", goes_on}, for_late_loading("system"));
  CHECK_THAT(launcher.wait().err, contains("verdict: unknown") && contains("still running"));

  const Checked whole(scenario("system", "double_free", true), on_simulated_gpu());
  CHECK(whole.report.json.at("remarks").empty());
  REQUIRE(execute(whole.folder, {kTool, "run", "-o", "other", "--", "true"}).code == 0);
  expect_unknown(ask_tool(whole.folder, {"report", "trace", "other"}), "no GPU call was seen in the run of true");
}

TEST_CASE("a trace that stops for lack of descriptors is not clean") {
  expect_unknown(Checked(scenario("system", "uses_up_descriptors"), on_simulated_gpu()).report,
                 "stopped early: Too many open files");
  CHECK(Checked(scenario("system", "uses_up_descriptors", true), on_simulated_gpu()).report.verdict() == "clean");
}

TEST_CASE("the rank that a signal has killed is blamed, and not those that torchrun then ends") {
  if (!have_torchrun()) return;
  for (const int signal : {SIGSEGV, SIGKILL}) {
    const Checked run(torchrun("job.py", "system") + Words{"drops", "dies"},
                      for_late_loading("system") + Environment{{"SIGNAL", std::to_string(signal)}});
    CHECK(run.report.process().at("rank") == 1);
    CHECK_THAT(text_of(run.report.json.at("evidence")), contains("in rank 1, which was the first to end"));
  }
}

TEST_CASE("a fault that confirms a finding is shown with it, beside its source line") {
  const Checked run(scenario("system", "launch_after_free"), on_simulated_gpu());
  CHECK(run.report.only("gpu-fault").at("confirms") == run.report.only("use-after-free").at("seq"));
  const std::string text = execute(run.folder, {kTool, "report", "trace"}).out;
  CHECK_THAT(text, !contains("error: gpu-fault") && contains("gpu-fault: the GPU faulted") && contains("| ") &&
                       contains("@free") && !contains("\x1b"));
  const std::string on_terminal = "import pty, sys; pty.spawn(sys.argv[1:])";
  CHECK_THAT(execute(run.folder, {"/usr/bin/python3", "-c", on_terminal, kTool, "report", "trace"},
                     {{"TERM", "xterm"}, {"NO_COLOR", ""}})
                 .out,
             contains("\x1b[1;31merror: use-after-free\x1b[0m"));
}

}  // namespace
}  // namespace hipsentry::test
