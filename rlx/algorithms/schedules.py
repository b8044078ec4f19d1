"""Values that change with the step count."""


def linear_schedule(start: float, end: float | None, steps: int, step: int) -> float:
    """From `start` to `end` over `steps`, then `end` for good. Without an end it stays put."""
    return start if end is None else start + (end - start) * min(step / max(steps, 1), 1.0)
