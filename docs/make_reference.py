"""Writes reference.md from the comments in conf/. A test holds the page to this output."""

import re
from pathlib import Path

from rlx.config.registry import ADDON, SHIPPED

CONF = Path(__file__).parents[1] / "conf"
KEY = re.compile(r" *(?P<key>\w+): (?P<default>.*?)(?:  # (?P<meaning>.*))?")
INTRODUCTION = """# Reference: every group and key

Look up a key here, or see a whole config with `rlx algo=sac --cfg job --resolve`.

`python docs/make_reference.py` writes this page from [`conf/`](../conf). The root keys are in
[configuration.md](configuration.md). A `${suggested...}` default is set by the algorithm: PPO has a
batch of 64 and 64x64 tanh networks, DQN a batch of 64, PQN 128 and 128x128 with LayerNorm, and all
else 256 and 256x256 ReLU.
"""


def option(group: str, name: str) -> tuple[str, str]:
    lines = (CONF / group / f"{name}.yaml").read_text().partition("\nsuggested:")[0].splitlines()
    purpose = next(line[2:] for line in lines if line.startswith("# ") and "@package" not in line)
    keys = [match for line in lines if (match := KEY.fullmatch(line)) and match["key"] != "name"]
    if bare := [key["key"] for key in keys if not key["meaning"]]:
        raise ValueError(f"{group}={name} does not say what these mean: {', '.join(bare)}")
    rows = [f"| `{key['key']}` | `{key['default']}` | {key['meaning']} |\n" for key in keys]
    header = "\n| Key | Default | Meaning |\n|---|---|---|\n" if rows else ""
    return purpose, header + "".join(rows)


def page() -> str:
    text = INTRODUCTION
    for group, names in SHIPPED.items():
        text, first_with = f"{text}\n## {group}\n", {"": ""}
        for name in names:
            purpose, table = option(group, name)
            if table and table in first_with:
                purpose, table = f"{purpose} It has the keys of `{first_with[table]}`.", ""
            first_with.setdefault(table, name)
            choice = f"addons=[{name}]" if group == ADDON else f"{group}={name}"
            text += f"\n### `{choice}`\n\n{purpose}\n{table}"
    return text


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(page())
