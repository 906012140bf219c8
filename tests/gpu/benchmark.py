#!/usr/bin/env python3
"""Times real PyTorch under hipsentry and other tools, on a real GPU. It prints each round as it ends."""

import argparse
import concurrent.futures
import json
import statistics
import subprocess
import sys
import tempfile
import threading

from launching import SANITIZER, STREAM_SANITIZER, TIMED, TORCHRUN, environment_with

HELPER_THREADS = {"HIPSENTRY_HANG_TIMEOUT": "60s", "HIPSENTRY_SYNC_INTERVAL": "1s"}
PARTS = ["training", "busy", "generation", "generation_with_graphs", "tools"]


def free_memory():
    import torch

    return torch.cuda.mem_get_info()[0]


class Worker:
    """A process of timed.py, which runs steps when it is told to."""

    def __init__(self, launcher, program, settings=None, most_steps=None):
        self.most_steps = most_steps
        self.memory = 0
        self.process = subprocess.Popen(
            [*launcher, TIMED, program],
            env=environment_with(settings),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def ask(self, request):
        print(request, file=self.process.stdin, flush=True)
        reminder = threading.Timer(120, print, ["still waiting for", *self.process.args], {"flush": True})
        reminder.start()
        try:
            for line in self.process.stdout:
                if line.startswith('{"answer"'):
                    return json.loads(line)["answer"]
                print(line, end="", flush=True)
        finally:
            reminder.cancel()
        raise RuntimeError(f"{self.process.args} ended with {self.process.wait()}")

    def wait_for_imports(self):
        """It leaves the GPU alone until its first step."""
        self.ask("ready")

    def mean_step(self, steps):
        return self.ask(steps)

    def finish(self):
        """Notes how much of the GPU's memory it had, as what its end gives back."""
        before = free_memory()
        self.process.communicate()
        self.memory = free_memory() - before
        if self.process.returncode != 0:
            raise RuntimeError(f"{self.process.args} ended with {self.process.returncode}")


def take_turns(workers, turns=20, steps=4):
    """The mean step of each worker. A machine's speed drifts by more than is measured here, so turns are short."""
    with concurrent.futures.ThreadPoolExecutor(len(workers)) as pool:
        list(pool.map(lambda worker: worker.mean_step(1 if worker.most_steps else 3), workers.values()))
    times = {name: [] for name in workers}
    for turn in range(turns):
        for name in list(workers)[:: -1 if turn % 2 else 1]:
            most = workers[name].most_steps
            if not most or turn < most:
                times[name].append(workers[name].mean_step(1 if most else steps))
    for worker in workers.values():
        worker.finish()
    return {name: statistics.mean(steps) for name, steps in times.items()}


def start_workers(part, is_first_round, tools, trace):
    """A round's workers use the GPU together, which takes nearly 70 GiB of its memory for `tools`."""
    program = "training" if part == "tools" else part

    def under(tool, *options):
        # These programs are correct, so an error is hipsentry's bug.
        launcher = [tool, "run", "-o", trace, "--error-exitcode", "1", *options, "--", *TORCHRUN]
        return Worker(launcher, program, HELPER_THREADS)

    workers = {"plain": Worker(TORCHRUN, program)}
    if part != "tools":
        return {**workers, **{tool: under(tool) for tool in tools}}
    workers["--guard after"] = under(tools[0], "--guard", "after")
    workers["--deep"] = under(tools[0], "--deep")
    if is_first_round and SANITIZER:
        workers["compute-sanitizer"] = Worker([*SANITIZER, sys.executable], program, most_steps=3)
    else:
        workers["_record_memory_history"] = Worker(TORCHRUN, program, {"RECORD_MEMORY_HISTORY": "1"})
        workers["PyTorch's stream sanitizer"] = Worker(TORCHRUN, program, STREAM_SANITIZER, most_steps=3)
    return workers


def measure(part, tools, rounds=3):
    """Imports take longer than a round, so all the rounds' workers do theirs first, side by side."""
    with tempfile.TemporaryDirectory() as trace:
        teams = [start_workers(part, number == 0, tools, f"{trace}/{number}") for number in range(rounds)]
        for workers in teams:
            for worker in workers.values():
                worker.wait_for_imports()
        run_rounds(part, teams)


def run_rounds(part, teams):
    ratios = {}
    for number, workers in enumerate(teams):
        times = take_turns(workers)
        plain_time, plain_memory = times.pop("plain"), workers["plain"].memory
        print(f"{part}, round {number + 1}: plain has {plain_time:.1f} ms a step, and {plain_memory / 2**30:.1f} GiB")
        for name, time in times.items():
            ratios.setdefault(name, []).append(time / plain_time)
            memory = workers[name].memory / plain_memory
            print(f"  {name}: {time / plain_time:.3f} times the time, {memory:.2f} times the memory", flush=True)
    for name, all_rounds in ratios.items():
        print(
            f"{part}, {name}: {statistics.mean(all_rounds):.3f} times plain, over {len(all_rounds)} rounds", flush=True
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hipsentry")
    parser.add_argument("--part", action="append", choices=PARTS, help="all of them, if none is given")
    parser.add_argument("--beside", action="append", default=[], metavar="HIPSENTRY", help="another build to time")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    for part in arguments.part or PARTS:
        measure(part, [arguments.hipsentry, *arguments.beside], arguments.rounds)


if __name__ == "__main__":
    main()
