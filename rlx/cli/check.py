"""`rlx check [overrides]`."""

from pathlib import Path
from typing import Any

from rlx.cli.arguments import add_overrides, parser_for
from rlx.cli.summary import printable, show, table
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
    from rlx.spec.env_spec import narrowed
    from rlx.store.checkpoints import spec_of

    require_whole_sequence(config)
    plan = plan_for(config, Path.cwd())
    scalars = check_run(plan)
    weights = [weight for each in plan.trainees for weight in each.algorithm.parameters()]
    trained = sum(weight.nbytes for weight in weights if weight.requires_grad)
    # A trained weight also has a gradient, and the optimiser's moments.
    network = (
        sum(weight.nbytes for weight in weights) + (1 + plan.parts.optimizer.moments) * trained
    )
    held = sum(trainee.data.nbytes for trainee in plan.trainees)
    rows: list[tuple[str, Any]] = []
    for trainee, saved in zip(plan.trainees, plan.specs.get("team", [plan.specs]), strict=True):
        rows += [("Agents", printable(", ".join(saved["agents"])))] if "agents" in saved else []
        rows += [
            ("Observation", trainee.algorithm.observation),
            ("Action", narrowed(spec_of(saved).action)),
            ("Network", trainee.algorithm.policy.actor),
        ]
    rows += [
        ("Parameters", f"{sum(weight.numel() for weight in weights):,}, with critics and targets"),
        ("Memory", f"{size_text(network)} for the networks and their optimisers"),
        ("Buffer", f"{size_text(held)} of {plan.parts.buffer.place}"),
        ("Device", ", ".join(f"{key}={value}" for key, value in plan.config["device"].items())),
        ("One update", "\n".join(f"{name} {value:.4g}" for name, value in scalars.items())),
    ]
    show(f"{table(rows)}\nThe run is ready.")
