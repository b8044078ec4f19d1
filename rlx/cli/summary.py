"""A run's outcome as text."""

import os
import sys
from pathlib import Path
from typing import Any

BASELINES = {"dataset": "Demonstrator", "random": "Random policy"}


def show(text: str) -> None:
    """Prints a result. A reader that has gone is no failure of the run."""
    try:
        print(text, flush=True)
    except BrokenPipeError:
        # Python would complain again as it flushes on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def table(rows: list[tuple[str, Any]]) -> str:
    width = max(len(label) for label, _ in rows) + 2
    indent = "\n" + " " * width
    return "\n".join(label.ljust(width) + str(value).replace("\n", indent) for label, value in rows)


def columns(header: list[str], rows: list[list[str]]) -> str:
    """A table without its empty columns. Control characters are shown, not obeyed."""
    used = [i for i in range(len(header)) if not rows or any(row[i] for row in rows)]
    lines = [[printable(row[i]) for i in used] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def score_rows(label: str, evaluation: dict[str, Any]) -> list[tuple[str, Any]]:
    mean, spread, count = (
        evaluation["return_mean"],
        evaluation["return_std"],
        len(evaluation["returns"]),
    )
    rows = [(label, f"{mean:.2f} (standard deviation {spread:.2f} over {count} episodes)")]
    for agent, own in evaluation.get("agents", {}).items():
        rows.append((f"  {printable(agent)}", f"{own['return_mean']:.2f}"))
    for name, own in evaluation.get("against", {}).items():
        rows.append((f"Against {printable(name)}", _outcomes(own)))
        rows += [(f"  as {printable(side)}", _outcomes(x)) for side, x in own["sides"].items()]
    return rows + [(key, f"{value:.4g}") for key, value in evaluation.get("info", {}).items()]


def _outcomes(counts: dict[str, int]) -> str:
    return f"{counts['wins']} won, {counts['draws']} drawn, {counts['losses']} lost"


def variant_rows(evals: dict[str, Any]) -> list[tuple[str, Any]]:
    return [score_rows(f"  in {name}", evaluation)[0] for name, evaluation in evals.items()]


def estimate_rows(offline: dict[str, Any]) -> list[tuple[str, Any]]:
    return [
        ("Estimated value", f"{offline['value']:.4g} (discounted by {offline['gamma']:g})"),
        ("Unsupported", f"{offline['unsupported']:.0%} of the policy's actions"),
    ]


def run_summary(result: dict[str, Any], folder: Path, algo: str) -> str:
    rows: list[tuple[str, Any]] = [("Finished", f"{result['steps']:,} steps")]
    if reason := result.get("stopped_by"):
        rows.append(("Stopped by", printable(reason)))
    if result["eval"]:
        rows += score_rows("Clone" if algo == "bc" else "Policy", result["eval"])
    rows += variant_rows(result.get("evals", {}))
    rows += estimate_rows(result["offline"]) if result.get("offline") else []
    for name, label in {"forgetting": "Forgetting", "zero_shot": "Zero-shot gain"}.items():
        if (value := (result.get("tasks") or {}).get(name)) is not None:
            rows.append((label, f"{value:.2f}"))
    if (best := result["best"]) and best["step"] != result["steps"]:
        score = (
            f"{best['metric']} {best['value']:.4g}"
            if "metric" in best
            else f"{best['return_mean']:.2f}"
        )
        rows.append(("Best policy", f"{score} at step {best['step']:,}"))
    rows += [(BASELINES[name], f"{score:.2f}") for name, score in result["baselines"].items()]
    if (video := folder / "videos" / f"step_{result['steps']}.mp4").exists():
        rows.append(("Video", video))
    exact = "" if result["exact"] else " (a resume was not exact)"
    return table([*rows, ("Fingerprint", result["fingerprint"][:16] + exact), ("Folder", folder)])
