// Other tools' logs, as people paste them.
#include "tests/support/logs.h"

#include <numeric>

namespace hipsentry::test {
namespace {

const std::string kData = SOURCE_DIR "/tests/data/";

/// The forms that a log takes on its way into a bug report.
Words as_pasted(const std::string& log) {
  std::string utf16 = "\xff\xfe";
  for (const char letter : with_each_line(log, "", "\r\n")) utf16 += {letter, '\0'};
  // A paste from a web page has no-break spaces.
  std::string big_endian;
  for (const char letter : log) big_endian += {'\0', letter == ' ' ? '\xa0' : letter};
  return {utf16,
          utf16.substr(2),
          big_endian,
          "\xfe\xff" + big_endian,
          "caf\xe9\xff\n" + log,
          "\xef\xbb\xbf" + log,
          "```text\n" + log + "```\n",
          with_each_line(log, "> ", "\r\n"),
          with_each_line(log, "[rank0]: ", "\n"),
          with_each_line(log, "Dec 25 10:00:00 box python[4242]: ", "\n"),
          with_each_line(log, "\x1b[1;31m", "\x1b[0m\n"),
          with_each_line(log, " 37%|###    | 37/100\r", "\nloss 0.25\n")};
}

TEST_CASE("line numbers are the same under every line ending") {
  const Json fault = report_of_log(with_each_line(read_file(kData + "plugin.log"), "", GENERATE("\n", "\r\n", "\r")))
                         .only("gpu-fault");
  CHECK(fault.at("stacks").at("free").at(0).at("line") == 13);
}

TEST_CASE("incident 1's log names the block, with line numbers") {
  const std::string log = read_file(kData + "plugin.log");
  const Findings report = report_of_log(log);
  const Json fault = report.only("gpu-fault");
  CHECK(fault.at("offset") == 0x8f000);
  CHECK(fault.at("block").at("size") == 3 << 20);
  CHECK(fault.at("stacks").at("alloc").at(0).at("line") == 7);
  CHECK(fault.at("stacks").at("free").at(0).at("line") == 13);
  CHECK(related(fault, "reported").at(0).at("stack").at(0).at("line") == 14);
  CHECK(report.errors() == Words{"gpu-fault"});
  CHECK(report.of("zero-size-alloc").size() == 3);
  CHECK_THAT(text_of(report.json.at("evidence")), !contains("zero"));
  for (const std::string& pasted : as_pasted(log)) CHECK(messages(report_of_log(pasted)) == messages(report));

  const Folder folder;
  CHECK_THAT(execute(folder, {"sh", "-c", kTool + " explain - 0x748d1ce8f000 <" + kData + "plugin.log"}).out,
             contains("standard input:13"));
  CHECK(execute(folder, {kTool, "import", kData + "plugin.log", "-o", "trace"}).code == 0);
  CHECK(messages(ask_tool(folder, {"replay", "trace"})) == messages(report));
}

TEST_CASE("real AMD_LOG_LEVEL logs are read") {
  for (const std::string& runtime : runtimes()) {
    for (const std::string level : {"3", "4"}) {
      INFO(runtime << " at level " << level);
      const auto log_of = [&](const std::string& name, bool fixed = false) {
        return execute(Folder(), scenario(runtime, name, fixed),
                       on_simulated_gpu() + kAbortAtFault + Environment{{"AMD_LOG_LEVEL", level}})
            .err;
      };
      const std::string log = log_of("launch_after_free");
      const Findings report = report_of_log(log);
      CHECK(report.only("gpu-fault").at("offset") == 0x8f000);
      CHECK_THAT(text_of(report.only("gpu-fault").at("related")), contains("touch(char const*) on the null stream"));
      for (const std::string& pasted : as_pasted(log)) CHECK(messages(report_of_log(pasted)) == messages(report));
      CHECK(report_of_log(log_of("double_free")).errors() == Words{"double-free"});
      CHECK(report_of_log(log_of("fill_after_free")).errors() == Words{"use-after-free"});
      for (const std::string name : {"every_allocator", "every_copy", "legal_orderings"})
        CHECK(report_of_log(log_of(name, true)).errors().empty());
    }
  }
}

TEST_CASE("a fault line alone gives a fault, and what to run next") {
  for (const auto& [line, address] : std::map<std::string, Json>{
           {"Memory access fault by GPU node-1 on address 0x7f0012345000. Reason: Unknown.", "0x7f0012345000"},
           {"Memory access fault by GPU node-2 (Agent handle: 0x55aa) on address (nil). Reason: Host access only.",
            "0x0"},
           {"Memory access fault by GPU node-2 (Agent handle: 0x55aa) on address 0x7f0000(may not be exact address). "
            "Reason: Unknown.",
            "0x7f0000"},
           {":0:rocdevice.cpp :3608: 12 us:  Memory Fault Error [host: box, GPU index: 0, faulting addr: 0x7f2000, "
            "kernel: f<a, b>]",
            "0x7f2000"},
           {"amdgpu 0000:01:00.0: VM_CONTEXT1_PROTECTION_FAULT_ADDR   0x00012345", "0x12345000"},
           {":1:rocdevice.cpp :3328: 12 us:  Memory Fault Error", nullptr},
           {"RuntimeError: HIP error: an illegal memory access was encountered", nullptr}}) {
    INFO(line);
    const Findings report = report_of_log(line);
    CHECK(report.only("gpu-fault").at("address") == address);
    CHECK(report.verdict() == "unknown");
    CHECK_THAT(text_of(report.json.at("remarks")), contains("hipsentry run --"));
  }
}

TEST_CASE("an out-of-memory message tells a cap from fragmentation from a full GPU") {
  const auto pytorch = [](const std::string& free, const std::string& cap, const std::string& allocated,
                          const std::string& cached) {
    return "torch.OutOfMemoryError: HIP out of memory. Tried to allocate 512.00 MiB. GPU 0 has a total capacity of "
           "24.00 GiB of which " +
           free + " is free. " + cap + "Of the allocated memory " + allocated + " is allocated by PyTorch, and " +
           cached + " is reserved by PyTorch but unallocated.";
  };
  for (const auto& [line, says] : std::map<std::string, std::string>{
           {pytorch("17.50 GiB", "6.00 GiB allowed; ", "5.70 GiB", "10.00 MiB"), "capped at 6 GiB, with 17.5 GiB free"},
           {pytorch("100.00 MiB", "", "17.00 GiB", "6.50 GiB"), "fragmented: the cache has 6.5 GiB unused"},
           {pytorch("0 bytes", "", "23.40 GiB", "90.00 MiB"), "the GPU is full, with 0 bytes of 24 GiB free"},
           {pytorch("0 bytes", "", "4.00 GiB", "0 bytes"), "20 GiB is held outside PyTorch"},
           {"RuntimeError: HIP out of memory. Tried to allocate 1.00 GiB (GPU 0; 8.00 GiB total capacity; 5.00 GiB "
            "already allocated; "
            "10.00 MiB free; 7.50 GiB reserved in total by PyTorch)",
            "the cache has 2.5 GiB unused"},
           {"alloc_buffer: allocating 2048.00 MiB on device 0: cudaMalloc failed: out of memory",
            "ggml ran out of memory for a request of 2 GiB"},
           {"Callback: Queue 0x7f00 Aborting with error : HSA_STATUS_ERROR_OUT_OF_RESOURCES: no. Code: 0x1008 "
            "Available Free mem : 2 MB",
            "nothing is left for the runtime's own use"}}) {
    const Findings report = report_of_log(
        "Traceback (most recent call last):\n  File \"/a/fit.py\", line 9, in step\n    y = f(x)\n" + line);
    CHECK_THAT(text_of(report.only("out-of-memory").at("message")), contains(says));
    CHECK(report.only("out-of-memory").at("stacks").at("use").at(0).at("line") == 9);
    CHECK(report.verdict() == "unknown");
  }
}

TEST_CASE("hangs, resets and failed frees are not faults") {
  for (const auto& [log, kind] : std::map<std::string, std::string>{
           {"HW Exception by GPU node-1 (Agent handle: 0x55aa) reason :GPU Hang\nHIP error: unspecified launch failure",
            "hang"},
           {"amdgpu 0000:03:00.0: ring comp_1.0.0 timeout, signaled seq=1, emitted seq=3\namdgpu 0000:03:00.0: GPU "
            "reset begin!",
            "hang"},
           {"[rank0]: Watchdog caught collective operation timeout: x\n[rank1]: Watchdog caught collective operation "
            "timeout: y",
            "hang"},
           {"Memory critical error by agent node-0 (Agent handle: 0x55aa) on address 0x7f1000. Reason: Memory in use. ",
            "api-error"}}) {
    const Findings report = report_of_log(log);
    CHECK(report.errors().empty());
    CHECK(report.only(kind).at("count") == 1);
    CHECK(report.verdict() == "unknown");
    CHECK_THAT(text_of(report.json.at("next")), contains("hipsentry"));
  }
}

TEST_CASE("a fault has what its log says of the cause, the kernel and the Python line") {
  const std::string runtime = ":3:rocvirtual.cpp :812 : 1000 us: [pid:7 tid: 0x7f00aa000640] ";
  const std::string queue =
      ":0:rocdevice.cpp :29 : 1000 us:  Callback: Queue 0x7f00 aborting with error : HSA_STATUS_ERROR_";
  for (const auto& [log, says] : std::map<std::string, std::string>{
           {fault_line("(nil)"), "through a null pointer"},
           {queue + "EXCEPTION: a hardware exception. code: 0x1016", "a kernel trapped"},
           {"a.hip:5: void f(): Device-side assertion `n > 0' failed.", "a kernel trapped"},
           {queue + "MEMORY_APERTURE_VIOLATION: beyond. code: 0x29", "a wild address"},
           {":0:rocdevice.cpp :37 : 1000 us:  Memory Fault Error [host: h, GPU index: 0, faulting addr: 0x0,\nkernel: "
            "pack<4u,\nfloat>(int)]\n" +
                fault_line("(nil)"),
            "null pointer, in pack<4u, float>(int)"},
           {"System event (HSA_AMD_GPU_MEMORY_FAULT_EVENT)\nFaulting page: 0x7f0000401000\n"
            "wave_0: pc=0x7f0000a0d0b4 (stopped, reason: MEMORY_VIOLATION)\nDisassembly for function gather(int*):",
            "0x7f0000401000, in gather(int*)"},
           {runtime + "ShaderName : gather\n" + fault_line("0x7f0000401000"), "the last launch in the log is gather"},
           {with_each_line(
                "Arg0:  out = ptr:0x7f0000a00000 obj:[0x7f0000a00000-0x7f0000b00000]\n"
                "Arg1: int* rows = ptr:0x7f00003ff000 obj:[0x7f0000200000-0x7f0000400000]\nShaderName : gather",
                runtime) +
                fault_line("0x7f0000400000"),
            "just past the end of a 2 MiB block, which is argument 2 (rows) of gather"}}) {
    const std::string python =
        "\nFatal Python error: Aborted\nCurrent thread 0x00007f00 (most recent call first):\n  File \"/a/fit.py\", "
        "line 21 in step\n";
    const Json fault = report_of_log(log + python).only("gpu-fault");
    CHECK_THAT(text_of(fault.at("message")), contains(says));
    CHECK(related(fault, "python").at(0).at("stack").at(0).at("line") == 21);
  }
  for (const std::string& runtime_7 : rocm_7()) {
    const Outcome logged = execute(Folder(), scenario(runtime_7, "launch_after_free"),
                                   on_simulated_gpu() + Environment{{"AMD_LOG_LEVEL", "3"}});
    CHECK_THAT(text_of(report_of_log(logged.err).only("gpu-fault").at("message")),
               contains("which followed the free of a 3 MiB block"));
  }
}

TEST_CASE("one crash is one finding, on however many GPUs and in however many logs") {
  std::string stderr_lines;
  std::string with_ranks;
  std::string kernel_lines;
  for (int gpu = 1; gpu <= 8; ++gpu) {
    const std::string address = "0x7f00" + std::to_string(gpu) + "2345000";
    stderr_lines += fault_line(address, gpu);
    with_ranks += "[rank" + std::to_string(gpu) + "]: " + fault_line(address, gpu);
    kernel_lines +=
        with_each_line("[gfxhub] page fault (src_id:0 ring:24 vmid:8 pasid:1)\nin page starting at address " + address,
                       "[ 50.1] amdgpu 0000:0" + std::to_string(gpu) + ":00.0: amdgpu: ");
  }
  for (const std::string& log : {stderr_lines, with_ranks, kernel_lines,
                                 kernel_lines + stderr_lines + "amdgpu 0000:01:00.0: GPU reset begin!\n"}) {
    const Findings report = report_of_log(log);
    CHECK(report.only("gpu-fault").at("address") == "0x7f0012345000");
    CHECK(report.of("hang").empty());
  }
  CHECK(report_of_log(fault_line("0x7f0012345000") + fault_line("0x7f0099945000")).of("gpu-fault").size() == 2);
}

TEST_CASE("a kernel log is decoded, and joins the program's log") {
  Words reversed = lines_of(read_file(kData + "kernel.log"));
  std::reverse(reversed.begin(), reversed.end());
  const Folder folder;
  put_file(folder / "reversed.log",
           std::accumulate(reversed.begin(), reversed.end(), std::string(),
                           [](const std::string& all, const std::string& line) { return all + line + "\n"; }));
  for (const std::string& kernel : {kData + "kernel.log", folder / "reversed.log"}) {
    const std::vector<Json> faults = ask_tool(folder, {"report", kernel, kData + "plugin.log"}).of("gpu-fault");
    REQUIRE(faults.size() == 2);
    CHECK(faults[0].at("count") == 1);
    CHECK(faults[0].at("offset") == 0x8f000);
    CHECK_THAT(
        text_of(faults[0].at("related")),
        contains("a write to an unmapped page, by a kernel's vector access (TCP)") && contains("python pid 4242"));
    CHECK_THAT(text_of(faults[1].at("related")),
               contains("ring 24: a read of an unmapped page") && !contains("status"));
  }
}

TEST_CASE("a valid call that is refused is the runtime's fault, and an invalid one is not") {
  const auto verdict_on_fill_of = [](const std::string& size) {
    return report_of_log(with_each_line("hipMalloc ( 0x7ffd00001000, 4096 )\n"
                                        "hipMalloc: Returned hipSuccess : 0x7f0000200000\n"
                                        "hipMemset ( 0x7f0000200000, 0, " +
                                            size +
                                            " )\n"
                                            "hipMemset: Returned hipErrorInvalidValue :",
                                        ":3:hip_memory.cpp :10 : 1000 us: [pid:7 tid: 0x7f00aa000640] ", "\n"))
        .verdict();
  };
  CHECK(verdict_on_fill_of("4096") == "runtime");
  CHECK(verdict_on_fill_of("4097") == "application");
}

TEST_CASE("a log with nothing recognisable is never clean") {
  const Folder folder;
  for (const std::string content :
       {"", "epoch 1\nAborted (core dumped)\n",
        "Traceback (most recent call last):\n  File \"a.py\", line 1, in f\nKeyError: 1\n"}) {
    put_file(folder / "log.txt", content);
    const Outcome outcome = execute(folder, {kTool, "report", "log.txt"});
    CHECK(outcome.code == 2);
    CHECK_THAT(outcome.err, contains("nothing recognisable in log.txt"));
  }
  CHECK(report_of_log("Allocated 16 bytes at 0x7f0000001000\n").verdict() == "unknown");
}

}  // namespace
}  // namespace hipsentry::test
