#!/usr/bin/env python3
"""Checks hipsentry against real PyTorch on a real GPU, AMD's or NVIDIA's. Needs torch, triton and transformers.

    suite.py HIPSENTRY [correct] [planted] [benchmark]
"""

import concurrent.futures
import json
import linecache
import os
import pathlib
import shutil
import statistics
import subprocess
import sys
import tempfile

WORKLOADS = str(pathlib.Path(__file__).resolve().with_name("workloads.py"))
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
LOOPBACK = {"NCCL_SOCKET_IFNAME": "lo", "GLOO_SOCKET_IFNAME": "lo", "HF_HUB_OFFLINE": "1"}
EXPANDABLE = {name: "expandable_segments:True" for name in ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_HIP_ALLOC_CONF")}
SANITIZER = shutil.which("compute-sanitizer")
TOOL = sys.argv[1]


def run(command, environment=None):
    return subprocess.run(command, env={**os.environ, **LOOPBACK, **(environment or {})}, capture_output=True, text=True, errors="replace")


def checked(arguments, options=(), environment=None):
    """Runs a workload under torchrun and hipsentry. Returns the process and its report."""
    with tempfile.TemporaryDirectory() as trace:
        process = run([TOOL, "run", "-o", trace, *options, "--", *TORCHRUN, WORKLOADS, *arguments], environment)
        return process, json.loads(run([TOOL, "report", "--json", trace]).stdout)


def errors(report):
    return [finding for finding in report["findings"] if finding["severity"] == "error"]


def correct(name):
    process, report = checked([name], environment=EXPANDABLE if name == "expandable" else None)
    passed = process.returncode == 0 and report["verdict"] == "clean" and any(one["tensors"] for one in report["processes"])
    return passed, f"{name}: {' '.join(report['coverage'][:2])}" + ("" if passed else "\n" + process.stderr[:3000])


def own_line(stack):
    lines = [linecache.getline(frame["file"], frame["line"]) for frame in stack if frame["own"] and frame["python"]]
    return lines[0] if lines else ""


def planted(name):
    # The abort shows that the finding came before the work ran.
    process, report = checked([name], ["--on-error", "abort"])
    found = errors(report)
    passed = [finding["kind"] for finding in found] == ["use-after-free"] and process.returncode != 0
    passed = passed and all(f"@{mark}" in own_line(found[0]["stacks"][mark]) for mark in ("use", "free", "alloc"))
    passed = passed and checked([name, "fixed"])[1]["verdict"] == "clean"
    text = f"{name}: {found[0]['message'][-90:] if found else 'nothing found'}"
    if SANITIZER:
        missed = "ERROR SUMMARY: 0 errors" in run([SANITIZER, sys.executable, WORKLOADS, name]).stdout
        text += f"; compute-sanitizer {'misses' if missed else 'finds'} it"
    return passed, text + ("" if passed else "\n" + process.stderr[:3000])


def benchmark():
    everything_on = ["--hang-timeout", "60s", "--sync-interval", "1s"]
    ways = {
        "plain": lambda: run([*TORCHRUN, WORKLOADS, "timed", "60"]),
        "hipsentry": lambda: checked(["timed", "60"], everything_on)[0],
        "_record_memory_history": lambda: run([*TORCHRUN, WORKLOADS, "timed", "60"], {"RECORD_MEMORY_HISTORY": "1"}),
    }
    times = {name: [] for name in ways}

    def mean_step(process):
        return next(json.loads(line) for line in process.stdout.splitlines() if line.startswith("{"))["mean_ms"]

    for _ in range(3):
        for name, way in ways.items():
            times[name].append(mean_step(way()))
    if SANITIZER:
        times["compute-sanitizer"] = [mean_step(run([SANITIZER, sys.executable, WORKLOADS, "timed", "3"]))]
    for name, steps in times.items():
        ratio = statistics.median(steps) / statistics.median(times["plain"])
        print(f"{name}: {ratio:.3f} times plain; ms a step in each run: {', '.join(f'{one:.1f}' for one in steps)}")


def main():
    parts = sys.argv[2:] or ["correct", "planted", "benchmark"]
    jobs = [(correct, name) for name in ("compiled", "gpt2", "lstm", "dcgan", "graphs", "expandable", "dataloader") if "correct" in parts]
    jobs += [(planted, name) for name in ("triton_on_dead_tensor", "view_of_freed_memory", "graph_after_empty_cache") if "planted" in parts]
    failed = 0
    with concurrent.futures.ThreadPoolExecutor(max(1, os.cpu_count() // 2)) as pool:
        for passed, text in pool.map(lambda job: job[0](job[1]), jobs):
            print("ok    " if passed else "FAILED", text, flush=True)
            failed += not passed
    if "benchmark" in parts:
        benchmark()
    print(f"{len(jobs) - failed} passed, {failed} failed")
    return 1 if failed else 0


sys.exit(main())
