"""`rlx check [overrides]`."""

from pathlib import Path
from typing import Any

from rlx.cli.arguments import add_overrides, parser_for
from rlx.cli.summary import show, table
from rlx.config.compose import Composer, settle
from rlx.util.progress import size_text


def main(arguments: list[str]) -> None:
    parser = parser_for("check")
    add_overrides(parser, "as for training")
    parser.add_argument("--config-dir", "-cd", metavar="DIR", help="one more folder of groups")
    args = parser.parse_intermixed_args(arguments)
    composer = Composer(args.overrides, [args.config_dir] if args.config_dir else [])
    config = settle(composer.compose(), composer.origin)

    from rlx.api.build import plan_for, require_whole_sequence
    from rlx.api.check import check_run

    require_whole_sequence(config)
    plan = plan_for(config, Path.cwd())
    scalars = check_run(plan)
    weights = list(plan.algorithm.parameters())
    trained = sum(weight.nbytes for weight in weights if weight.requires_grad)
    # A trained weight also has a gradient, and the optimiser's moments.
    network = (
        sum(weight.nbytes for weight in weights) + (1 + plan.parts.optimizer.moments) * trained
    )
    rows: list[tuple[str, Any]] = [
        ("Observation", plan.algorithm.observation),
        ("Action", plan.task.inner_spec.action),
        ("Network", plan.algorithm.policy.actor),
        ("Parameters", f"{sum(weight.numel() for weight in weights):,}, with critics and targets"),
        ("Memory", f"{size_text(network)} for the networks and their optimisers"),
        ("Buffer", f"{size_text(plan.experience.nbytes)} of {plan.parts.buffer.place}"),
        ("Device", ", ".join(f"{key}={value}" for key, value in plan.config["device"].items())),
        ("One update", "\n".join(f"{name} {value:.4g}" for name, value in scalars.items())),
    ]
    show(f"{table(rows)}\nThe run is ready.")
