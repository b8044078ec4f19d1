import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from omegaconf import OmegaConf

import rlx
from rlx.algorithms.sac import SAC
from rlx.config import registry, validate
from rlx.normalization import Normalizer
from rlx.samplers.uniform import Transitions

from helpers import ALGOS, REPOSITORY, SMALL, build, metrics, result, toy, train

SHIPPED = [(group, name) for group, names in registry.SHIPPED.items() for name in names]


def write(path, text, encoding="utf-8"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(text.encode(encoding))


@pytest.fixture(autouse=True)
def clean_registry(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {group: {} for group in registry.SHIPPED})


def test_every_option_has_a_file_that_lists_its_components_keys():
    files = {(path.parent.name, path.stem) for path in REPOSITORY.glob("conf/*/*.yaml")}
    assert files == set(SHIPPED)
    for group, name in SHIPPED:
        assert set(validate.option_keys(group, name)) == {"name", *registry.parameters(group, name)}


@pytest.mark.parametrize(
    "path", sorted(REPOSITORY.glob("experiments/*")), ids=lambda path: path.stem
)
def test_every_shipped_experiment_is_sound(path):
    config = rlx.compose([f"+experiment={path.stem}", "logger=none"])
    if (
        config.dataset.name == "none"
        and not registry.component("algo", config.algo.name).needs_teacher
    ):
        run = rlx.build(config)
        assert run.algorithm.cadence.calls(0, config.steps)
    methods = {"rainbow": "qrdqn", "pendulum_drq": "td3"}
    assert methods.get(path.stem, path.stem).endswith(config.algo.name)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("+stepz=1", "stepz (from the override +stepz=1) is not a known key. Did you mean steps?"),
        ("+experimnt=atari_bc", "Did you mean experiment?"),
        ("+experiment=atari_cb", "Did you mean atari_bc?"),
        ("algo.lrr=1", "Did you mean algo.lr?"),
        ("lr=1", "Did you mean algo.lr?"),
        ("++eval.epsiodes=1", "Did you mean eval.episodes?"),
        ("algo=pop", "algo=pop is not a known option. Did you mean ppo?"),
        ("env=CartPole-v1", "write env.id=CartPole-v1"),
        ("env.id=CartPol-v1", "Did you mean CartPole-v1?"),
        ("env.id=nowhere:Env-v0", "the module nowhere"),
        ("env.kwargs.gravity=1", "CartPole-v1 cannot be made with env.kwargs={'gravity': 1}"),
        ("env.id=FrozenLake-v1 env.kwargs.map_name=5x5", "KeyError: '5x5'"),
        ("env.id=./envs/my:B-v0", "a module, not a file"),
        ("env.id=my.py:B-v0", "Leave out the .py"),
        ("algo.name=sac", "write algo=sac"),
        ("eval.every=0", "or null"),
        ("algo=sac", "Use algo=ppo or algo=dqn"),
        (
            "wrapper.apply.a._target_=gymnasium.wrappers.GrayscaleObservation",
            "does not fit the env",
        ),
        ("imports=[nowhere]", "imports names nowhere"),
        (
            "steps=1.5",
            "steps=1.5 (from the override steps=1.5) is not valid: it must be a whole number",
        ),
        ("algo=dqn steps=many", 'steps="many"'),
        ("steps=true", "whole number"),
        ("steps=0", "greater than or equal to 1"),
        ("seed=-1", "seed=-1"),
        ("algo.gamma=1.5", "less than or equal to 1"),
        ("algo.lr=nan", "must be a number"),
        ("algo.lr=inf", "algo.lr=Infinity"),
        ("network.hidden=[8,0]", "each item must be greater"),
        ("network.hidden=8", "must be a list"),
        ("env.vector=asnyc", "'async' or 'native'"),
        ("device.threads=0", "or 'auto'"),
        ("eval=3", "must hold keys"),
        ("~algo.lr", "lacks algo.lr"),
        ("algo.lr=${nothing}", "nothing"),
        ("seed=0,1", "--multirun"),
        ("env.id=é=", "in quotes"),
        ("resme", "Did you mean resume?"),
        ("buffer=replay", "Use buffer=rollout"),
        ("algo=dqn buffer=rollout", "Use buffer=replay"),
        ("algo=dqn batch=slices", "Use batch=transitions"),
        ("algo=dqn batch=nstep batch.gamma=0.5", "must equal algo.gamma"),
        ("algo=dqn network=gru", "cannot train network=gru"),
        ("algo=bc", "Add dataset=minari"),
        ("algo=bc dataset=minari", "needs dataset.id"),
        ("algo=bc dataset=demo normalization=running", "Use normalization=dataset"),
        ("normalization=dataset", "Use normalization=running"),
        ("dataset=demo", "would ignore dataset=demo"),
        ("env=none", "Use env=gym"),
        ("env=atari env.id=CartPole-v1", "needs an ALE game"),
        ("wrapper=atari", "needs uint8 frames"),
        ("wrapper.apply.a=3", "have a _target_"),
        ("wrapper.apply.a._target_=gymnasium.wrappers.TimeLimt", "Did you mean TimeLimit?"),
        ("wrapper.apply.a._target_=gymnasium.wrappers.TimeLimit", "max_episode_steps"),
        (
            "wrapper.apply.a._target_=gymnasium.wrappers.NormalizeObservation",
            "normalization=running",
        ),
        ("wrapper.apply.a._target_=gymnasium.wrappers.NormalizeReward", "normalization=running"),
        ("spec.exclude=[a]", "which the observation lacks"),
        ("spec=declared", "spec.observation must be a mapping with a type"),
        (
            "+experiment=cartpole_ppo algo=dqn",
            "cartpole_ppo.yaml) is a key of algo=ppo, but not of algo=dqn. "
            "Choose algo=ppo, or remove all such with '~algo.gae_lambda' '~algo.rollout_steps' ",
        ),
        ("algo=iql dataset.id=mine/plant-v0", "Choose dataset=minari, or"),
        ("-m algo.lr=0.1,-1", "algo.lr=-1"),
    ],
)
def test_a_mistake_gives_one_message_and_no_folder(arguments, message, cli):
    done = cli("logger=none", *arguments.split())
    assert (done.status, done.out, list(Path().glob("outputs/*"))) == (2, "", [])
    assert message in done.err
    assert done.err.startswith("rlx: ")
    assert "Traceback" not in done.err


@pytest.mark.parametrize(
    "arguments", [["--help"], ["list"], ["+stepz=1"], ["algo=pop"], ["check", "algo.lrr=1"]]
)
def test_names_and_keys_are_checked_without_torch(arguments):
    code = f"""
import atexit, os, sys
atexit.register(lambda: os._exit("torch" in sys.modules))
from rlx.cli import main
main({arguments})
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def test_algo_brings_parts_and_everything_else_wins_over_it():
    config = rlx.compose(["algo=dqn", "steps=1e6", "env.kwargs.x=1"])
    assert (config.buffer.name, config.batch.size, config.env.kwargs) == ("replay", 64, {"x": 1})
    assert config.steps == 1_000_000
    assert isinstance(config.steps, int)
    write("conf/network/wide.yaml", "defaults: [auto]\nhidden: [999]\n")
    config = rlx.compose(["algo=dqn", "buffer=memmap", "network=wide"])
    assert (config.buffer.name, config.network.hidden) == ("memmap", [999])


def test_an_env_id_gets_its_version_and_a_limit_may_be_written_as_a_power():
    run = build("env.id=CartPole", "env.kwargs.max_episode_steps=1e3")
    assert run.config["env"]["id"] == "CartPole-v1"


def test_changing_the_dataset_leaves_nothing_of_pong():
    config = rlx.compose(
        ["+experiment=atari_bc", "dataset=minari", "dataset.id=atari/skiing/expert-v0"]
    )
    assert "pong" not in OmegaConf.to_yaml(config).lower()


CLEAN = "defaults:\n  - cartpole_ppo\n  - _self_\nsteps: 1000000\nlogger:\n  project: café\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("mine.yaml", "# @package _global_\n" + CLEAN),
        ("mine.yaml", "\ufeff# @package _global_\n" + CLEAN),
        ("mine.yaml", "# A note\n---\n# @package _global_\n" + CLEAN.replace("\n", "\r\n")),
        ("mine.yml", CLEAN.replace("1000000", "1e6").replace("  - _self_\n", "")),
        ("mine.yaml", CLEAN.replace("1000000", "1_000_000")),
        ("mine.YAML", CLEAN),
    ],
)
def test_an_experiment_as_people_save_it(name, text):
    write(f"experiments/{name}", text)
    assert rlx.compose(["+experiment=mine"]) == rlx.compose(
        ["+experiment=cartpole_ppo", "steps=1e6", "logger.project='café'"]
    )


BOMB = "a: &a [x,x,x,x,x,x,x,x,x]\n" + "".join(
    f"{new}: &{new} [{','.join([f'*{old}'] * 9)}]\n"
    for old, new in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.mark.parametrize(
    ("text", "encoding", "message"),
    [
        ("seed: 1\nalgo:\n\tlr: 1\n", "utf-8", "mine.yaml, line 3: indent with spaces"),
        ("seed: 1\nseed: 2\n", "utf-8", "mine.yaml, line 2: the key seed stands twice"),
        ("seed: 1\n# café\n", "latin-1", "mine.yaml, line 2: this is not UTF-8"),
        ("seed: 1\n", "utf-16", "not UTF-8"),
        ("algo: sac\n", "utf-8", "- override /algo: sac"),
        ("algo: {name: own}\n", "utf-8", "- override /algo: own"),
        ("defaults: [{normalization: running}]\n", "utf-8", "- override /normalization: running"),
        ("wrapper: {apply: [a]}\n", "utf-8", "mine.yaml) must be `name: value` lines"),
        ("network: {channels: {a: 1}}\n", "utf-8", "mine.yaml) must be a list"),
        ("algo: {lrr: 1}\n", "utf-8", "mine.yaml) is not a known key"),
        ("# To do\n", "utf-8", "mine.yaml is empty"),
        ("- 1\n", "utf-8", "must hold keys and values"),
        (BOMB, "utf-8", "more than 50,000 values"),
        ("a: " + "[" * 999, "utf-8", "nests deeper"),
    ],
    ids=lambda value: value[:12],
)
def test_a_faulty_experiment_is_named_with_its_place(text, encoding, message, cli):
    write("experiments/mine.yaml", text, encoding)
    done = cli("+experiment=mine")
    assert (done.status, message in done.err) == (2, True), done.err


def test_a_terminal_without_accents_gets_them_escaped():
    write("experiments/mine.yaml", CLEAN)
    command = [sys.executable, "-m", "rlx", "+experiment=mine", "--cfg", "job"]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert rb"project: caf\xe9" in printed


def test_the_users_files_win_over_shipped_ones(cli):
    write("experiments/cartpole_ppo.yaml", "seed: 41\n")
    write("more/experiment/other.yaml", "seed: 42\n")
    assert rlx.compose(["+experiment=cartpole_ppo"]).seed == 41
    assert "seed: 42" in cli("--config-dir", "more", "+experiment=other", "--cfg", "job").out


def test_wrappers_apply_in_order_and_null_removes_one():
    write(
        "experiments/wrapped.yaml",
        """
wrapper:
  apply:
    limit: {_target_: gymnasium.wrappers.TimeLimit, max_episode_steps: 2}
    scale: {_target_: toy_envs.Scaled, factor: 10}
    timed: {_target_: gymnasium.wrappers.TimeAwareObservation}
""",
    )
    setting = ["+experiment=wrapped", *ALGOS["dqn"], *toy("Counter"), "steps=9"]
    env = rlx.load_env(folder := train(*setting))
    env.reset()
    assert env.step(0)[0].tolist() == [10, 1]
    assert metrics(folder)[0]["train/length"] == 2
    removed = train(*setting, "wrapper.apply.limit=null", "wrapper.apply.timed=null")
    assert result(removed)["eval"]["lengths"] == [3]


DECLARED = """
defaults:
  - override /spec: declared
spec:
  observation:
    type: tuple
    specs:
      - {type: categorical, n: 3}
      - {type: bounded, low: -1, high: 1, shape: [3]}
  action: {type: unbounded, shape: [2]}
"""


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("", ""), None),
        (("n: 3", "n: 4"), "observation['0'] has spec Categorical(n=3"),
        (("high: 1", "high: inf"), "to match the declared spec"),
        (("shape: [2]", "shape: [2], dtype: flaot32"), "Did you mean float32?"),
        (("type: bounded", "type: bonded"), "spec.observation.specs.1.type=bonded"),
    ],
)
def test_a_declared_spec_holds_the_env_to_it(change, message, cli):
    write("experiments/declared.yaml", DECLARED.replace(*change))
    done = cli(
        "check",
        "+experiment=declared",
        *ALGOS["ppo"],
        *toy("Spaces", observation="tuple", action="unbounded"),
    )
    assert done.status == (2 if message else 0)
    assert (message or "") in done.err


def test_a_missing_extra_gives_its_install_command(cli, monkeypatch):
    for module in [name for name in sys.modules if name.startswith("gymnasium.envs.mujoco")]:
        monkeypatch.delitem(sys.modules, module)
    monkeypatch.setitem(sys.modules, "mujoco", None)
    assert 'pip install ".[mujoco]"' in cli("+experiment=hopper_ppo").err


def test_a_module_in_imports_registers_an_option_for_the_same_config(cli):
    write(
        "my_halving.py",
        """
import rlx
from rlx.normalization import Normalizer

class Halving(Normalizer):
    def __init__(self, spec, by: int = 2):
        super().__init__(spec)
        self.by = by

    def forward(self, observation):
        return observation / self.by

rlx.register("normalization", "halving", Halving)
""",
    )
    write(
        "experiments/mine.yaml",
        "defaults: [override /normalization: halving]\nimports: [my_halving]\n",
    )
    setting = [*SMALL, "+experiment=mine", "steps=5", "hydra.run.dir=run"]
    assert cli(*setting, "normalization.by=4").status == 0
    assert rlx.load_policy("run").module.normalizer(torch.ones(1)) == 0.25
    assert "whole number" in cli(*setting, "normalization.by=0.5").err
    assert "Did you mean normalization.by?" in cli(*setting, "normalization.bye=1").err
    assert "halving" in cli("list").out


def test_the_other_open_groups_take_components_too():
    class Newest(Transitions):
        def sample(self, buffer, rng):
            return buffer.read(torch.arange(len(buffer) - self.size, len(buffer)).numpy())

    class Bonus(SAC):
        def __init__(self, setup, lr: float = 1e-3, gamma: float = 0.9):
            super().__init__(setup, lr, gamma, 0.01, 20, 1, 1, 1.0, True, -1.0)

        def update(self, data, step):
            return super().update(data, step) | {"train/last": data.sample().observation[-1, 0]}

    class Narrow:
        def __init__(self, hidden: tuple[int, ...] = (3,)):
            self.inner = registry.component("network", "auto")(hidden[:1])

        def encoder(self, observation, action_size=0):
            return self.inner.encoder(observation, action_size)

    class Seen:
        def __call__(self, found):
            seen.append(found)
            return found

    seen, options = [], {"batch": Newest, "algo": Bonus, "network": Narrow, "spec": Seen}
    for group, component in options.items():
        rlx.register(group, "mine", component)
    run = build(
        *(f"{group}=mine" for group in options),
        *toy("Counter", length=99, continuous=True),
        "steps=20",
    )
    run.train()
    assert metrics(run.folder)[0]["train/last"] == 19
    assert (run.config["buffer"]["name"], seen[0].action.shape) == ("replay", (1,))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("normalisation", "x", Normalizer), "Did you mean normalization?"),
        (("normalization", "running", Normalizer), "is shipped"),
        (("normalization", "a/b", Normalizer), "cannot be an option's name"),
        (("batch", "x", Normalizer), "lacks sample"),
    ],
)
def test_a_bad_registration_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        rlx.register(*arguments)
