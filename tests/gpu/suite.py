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
EVERYTHING_ON = ["--hang-timeout", "60s", "--sync-interval", "1s"]
ROUNDS = 4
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


def failing(name):
    """A kernel fails on the GPU: one finding, with that kernel in flight and the later failures folded into it."""
    process, report = checked([name])
    found = [finding for finding in report["findings"] if finding["severity"] == "error" or finding["kind"] == "api-error"]
    passed = [finding["kind"] for finding in found] == ["gpu-fault"]
    facts = found[0]["related"] if passed else []
    passed = passed and any(fact["role"] == "in-flight" and "@use" in own_line(fact["stack"]) for fact in facts)
    passed = passed and any(fact["role"] == "then" for fact in facts)
    passed = passed and checked([name, "fixed"])[1]["verdict"] == "clean"
    return passed, f"{name}: {found[0]['message'] if found else 'nothing found'}" + ("" if passed else "\n" + process.stderr[-3000:])


class Trainer:
    """A GPT-2 training process, which runs steps when it is told to."""

    def __init__(self, launcher, environment=None):
        self.process = subprocess.Popen(
            [*launcher, WORKLOADS, "timed"], env={**os.environ, **LOOPBACK, **(environment or {})}, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def mean_step(self, steps):
        print(steps, file=self.process.stdin, flush=True)
        return next(json.loads(line) for line in self.process.stdout if line.startswith("{"))["mean_ms"]

    def finish(self):
        self.process.communicate()


def take_turns(trainers, turns, steps):
    """The mean step of each trainer. A machine's speed drifts by more than is measured here, so turns are short."""
    with concurrent.futures.ThreadPoolExecutor(len(trainers)) as pool:
        list(pool.map(lambda trainer: trainer.mean_step(2), trainers.values()))
    times = {name: [] for name in trainers}
    for turn in range(turns):
        for name in list(trainers)[:: -1 if turn % 2 else 1]:
            times[name].append(trainers[name].mean_step(steps))
    for trainer in trainers.values():
        trainer.finish()
    return {name: statistics.mean(steps) for name, steps in times.items()}


def benchmark():
    rounds = []
    for _ in range(ROUNDS):
        with tempfile.TemporaryDirectory() as trace:
            trainers = {
                "plain": Trainer(TORCHRUN),
                "hipsentry": Trainer([TOOL, "run", "-o", trace, *EVERYTHING_ON, "--", *TORCHRUN]),
                "_record_memory_history": Trainer(TORCHRUN, {"RECORD_MEMORY_HISTORY": "1"}),
            }
            rounds.append(take_turns(trainers, turns=30, steps=5))
    if SANITIZER:
        trainers = {"plain": Trainer([sys.executable]), "compute-sanitizer": Trainer([SANITIZER, sys.executable])}
        rounds.append(take_turns(trainers, turns=3, steps=1))
    print("plain, in ms a step:", ", ".join(f"{times['plain']:.1f}" for times in rounds))
    for name in ("hipsentry", "_record_memory_history", "compute-sanitizer"):
        ratios = [times[name] / times["plain"] for times in rounds if name in times]
        if ratios:
            print(f"{name}: {statistics.mean(ratios):.3f} times plain; by round: {', '.join(f'{one:.3f}' for one in ratios)}")


def main():
    parts = sys.argv[2:] or ["correct", "planted", "benchmark"]
    jobs = [(correct, name) for name in ("compiled", "gpt2", "lstm", "dcgan", "graphs", "expandable", "dataloader") if "correct" in parts]
    jobs += [(planted, name) for name in ("triton_on_dead_tensor", "view_of_freed_memory", "graph_after_empty_cache") if "planted" in parts]
    jobs += [(failing, "index_out_of_range")] if "planted" in parts else []
    failed = 0
    with concurrent.futures.ThreadPoolExecutor(max(1, os.cpu_count() // 2)) as pool:
        for passed, text in pool.map(lambda job: job[0](job[1]), jobs):
            print("ok    " if passed else "FAILED", text, flush=True)
            failed += not passed
    if "benchmark" in parts:
        benchmark()
    print(f"{len(jobs) - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
