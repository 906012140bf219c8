#!/usr/bin/env python3
"""Times the training step with and without the checks for races, struct members and backward nodes.

Run it under a hipsentry that was built with CXXFLAGS=-DHIPSENTRY_SWITCHES. The steps of each round come in a random
order, and only steps of one round are compared, since a machine's speed drifts by more than is measured.
"""

import argparse
import ctypes
import random
import statistics
import sys
import time

from timed import mean_time, step_of

# As in tracer/base/switches.h.
PARTS = {"backward nodes": 1, "struct members": 2, "accesses": 4}
ALL = sum(PARTS.values())


def time_step(one_step, parts_on):
    if not ctypes.CDLL(None).hipsentry_switch_off(ALL - parts_on):
        sys.exit("this PyTorch does not call its autograd functions through the dynamic linker")
    return mean_time(one_step, 1)


def run_round(one_step, settings):
    return {parts: time_step(one_step, parts) for parts in random.sample(settings, len(settings))}


def report(rounds, named_settings):
    without = statistics.mean(times[0] for times in rounds)
    print(f"{len(rounds)} rounds; {without:.1f} ms a step without these checks")
    for name, parts in named_settings.items():
        added = [100 * (times[parts] - times[0]) / without for times in rounds]
        error = statistics.stdev(added) / len(added) ** 0.5
        mean, median = statistics.mean(added), statistics.median(added)
        print(f"  {name}: adds {mean:.2f}% (standard error {error:.2f}, median {median:.2f})", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=5, help="it reports after each")
    parser.add_argument("--each", action="store_true", help="also time each part alone")
    arguments = parser.parse_args()
    if not hasattr(ctypes.CDLL(None), "hipsentry_switch_off"):
        parser.error("this is not running under a hipsentry with switches")
    named_settings = {"all": ALL, **(PARTS if arguments.each else {})}
    settings = [0, *named_settings.values()]
    one_step = step_of("training")
    for _ in range(8):  # Until every stack has been learnt.
        run_round(one_step, settings)
    rounds = []
    for _ in range(arguments.minutes):
        end = time.monotonic() + 60
        while time.monotonic() < end:
            rounds.append(run_round(one_step, settings))
        report(rounds, named_settings)


if __name__ == "__main__":
    main()
