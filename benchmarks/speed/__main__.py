"""Times rlx and its peers in turns on the same work, and prints the tables of docs/performance.md.

    make bench [ARGS="iql cartpole_ppo --rounds 1"]

The machine must be otherwise idle. The peers are installed into `.peers` on first use.
"""

import argparse
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

import torch
from speed.conditions import CONDITIONS
from speed.contestants import NAMES, Bench, Timing, spread, verdict
from speed.floor import floor_seconds, peak_flops
from speed.work import WHOLE, WHOLE_TARGET, WORK, Work

import rlx
from rlx.util.processes import usable_cores

HEADS = {
    "steady": ["Work", "rlx, a second", "Peer (threads)", "Ratio (range)", "Target"],
    "floor": ["Work", "Env, µs", "Arithmetic, µs", "rlx, µs", "Times the floor"],
    "whole": ["Experiment", "Steps", "rlx, cold", "SB3 (threads)", "Ratio (range)", "Target"],
    "short": ["Work", "Steps", "rlx", "Peer", "Ratio (range)", "Target"],
    "busy": ["Experiment", "Idle, a second", "Beside a busy process", "Share (range)", "Target"],
    "collecting": ["`env.vector`", "rlx, steps a second", "Bare loop", "Ratio (range)", "Target"],
}
# Without instructions for it, bfloat16 is many times slower, and nobody would choose it.
HAS_BFLOAT16 = any(has for name, has in torch.cpu.get_capabilities().items() if "bf16" in name)
PRECISIONS = ["float32", "bfloat16"] if HAS_BFLOAT16 else ["float32"]
EVERY = [*WORK, *WHOLE, *CONDITIONS]
Tables = dict[str, list[list[str]]]


def at_best_threads(bench: Bench, peer: str, name: str, window: tuple) -> tuple[int, Timing]:
    counts = {1, usable_cores()}
    tried = {count: bench.theirs(peer, name, count, window=window) for count in counts}
    return max(tried.items(), key=lambda each: each[1].rate)


def steady_state(bench: Bench, name: str, rounds: int, tables: Tables) -> None:
    work, threads, timings = WORK[name], {}, defaultdict(list)
    precisions = PRECISIONS if work.in_bfloat16 else ["float32"]
    settings = {precision: bench.settings(name, precision) for precision in precisions}
    bench.forget_compiled()
    for turn in range(rounds):
        for precision in precisions:
            timings[precision].append(bench.ours(settings[precision], work.window[0], precision))
        for peer in work.targets:
            if turn == 0:
                threads[peer], timing = at_best_threads(bench, peer, name, work.window)
            else:
                timing = bench.theirs(peer, name, threads[peer], window=work.window)
            timings[peer].append(timing)
    print(name, dict(timings), file=sys.stderr)
    for precision in precisions:
        tabulate(work, precision, timings, threads, tables)


def tabulate(
    work: Work, precision: str, timings: dict[str, list[Timing]], threads: dict, tables: Tables
) -> None:
    plain, ours = precision == "float32", timings[precision]
    title = work.title if plain else f"{work.title}, {precision}"

    def middle(contestant: str, field: str) -> float:
        return median(getattr(timing, field) for timing in timings[contestant])

    for peer, target in work.targets.items():
        ratios = [a.rate / b.rate for a, b in zip(ours, timings[peer], strict=True)]
        tables["steady"].append(
            [
                title,
                f"{middle(precision, 'rate') * work.per_step:,.0f} {work.unit}",
                f"{NAMES[peer]} {middle(peer, 'rate') * work.per_step:,.0f} ({threads[peer]})",
                spread(ratios),
                verdict(median(ratios), target if plain else work.in_bfloat16),
            ]
        )
    shares, taken = floor_seconds(work, precision), 1 / middle(precision, "rate")
    micros = [f"{1e6 * seconds:,.0f}" for seconds in (*shares, taken)]
    tables["floor"].append([title, *micros, f"{taken / sum(shares):.1f}"])


def whole_process(bench: Bench, name: str, rounds: int, tables: Tables) -> None:
    config = rlx.compose(typed := [f"+experiment={name}", f"device={bench.device}"])
    steps, episodes = config["steps"], config["eval"]["episodes"]
    threads, _ = at_best_threads(bench, "sb3", name, (steps // 50, steps // 10))
    ours, theirs = [], []
    for _ in range(rounds):
        bench.forget_compiled()
        ours.append(bench.ours(typed).seconds)
        job = {"window": (steps // 2, steps), "episodes": episodes}
        theirs.append(bench.theirs("sb3", name, threads, **job).seconds)
    ratios = [b / a for a, b in zip(ours, theirs, strict=True)]
    figures = [f"{median(ours):.1f} s", f"{median(theirs):.1f} s ({threads})", spread(ratios)]
    tables["whole"].append(
        [f"`{name}`", f"{steps:,}", *figures, verdict(median(ratios), WHOLE_TARGET)]
    )
    print(*tables["whole"][-1], file=sys.stderr)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=EVERY, metavar="WORK")
    parser.add_argument("--rounds", type=int, default=3, help="turns of each contestant")
    args, tables = parser.parse_args(), defaultdict(list)
    if unknown := set(args.names) - set(EVERY):
        parser.error(f"{unknown.pop()} is not one of: {', '.join(EVERY)}")
    with tempfile.TemporaryDirectory() as home:
        bench = Bench(Path(home))
        for name in args.names:
            if name in WORK:
                steady_state(bench, name, args.rounds, tables)
            elif name in CONDITIONS:
                for row in CONDITIONS[name](bench, args.rounds):
                    tables[name].append(row)
                    print(*row, file=sys.stderr)
            else:
                whole_process(bench, name, args.rounds, tables)

    for precision in PRECISIONS:
        print(f"Peak in {precision}: {peak_flops(precision) / 1e9:,.0f} GFLOP/s")
    for name, rows in tables.items():
        print()
        for row in (HEADS[name], ["---"] * len(HEADS[name]), *rows):
            print("|", " | ".join(row), "|")
    return int(any("missed" in row[-1] for rows in tables.values() for row in rows))


if __name__ == "__main__":
    sys.exit(main())
