"""The user's own envs and algorithms."""

from pathlib import Path

import minari
import pytest

from rlx.config import registry

from helpers import ALGOS, ONLINE, SMALL, offline, record, result, toy, train, walking


@pytest.mark.parametrize("shipped", registry.SHIPPED["algo"])
def test_an_unedited_copy_of_an_algorithm_gives_its_fingerprint(shipped, cli):
    assert cli("new", "algo", f"my_{shipped}", "--from", shipped).status == 0
    if shipped in ONLINE:
        setting = [*walking(shipped), "steps=48"]
    else:
        setting = [*offline(record("Pendulum-v1", 2, 20)), "steps=4"]
    copy = train(*setting, f"algo=my_{shipped}", "imports=[toy_envs]")
    assert result(copy) == result(train(*setting, f"algo={shipped}"))
    assert (copy / f"code/my_{shipped}.py").exists()


@pytest.mark.parametrize(
    ("name", "shipped", "message"),
    [
        ("mine", "sacc", "Did you mean sac?"),
        ("my-algo", "sac", "cannot be a module's name"),
        ("random", "sac", "is taken"),
        ("ppo", "sac", "is taken"),
        ("kept", "sac", "kept.py exists already"),
    ],
)
def test_a_copy_that_would_clash_is_refused(name, shipped, message, cli):
    Path("kept.py").write_text("work")
    done = cli("new", "algo", name, "--from", shipped)
    assert (done.status, message in done.err) == (2, True), done.err
    assert [path.read_text() for path in Path().iterdir()] == ["work"]


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (toy("Narrow"), "gives observations outside its space: at step 0, observation has"),
        (toy("Faulty", fault="old_api", at=2), "the old Gym's four values"),
        (toy("Unrepeatable"), "ignores its seed"),
        (toy("Counter", truncates=False), "has episodes that never end"),
    ],
)
def test_check_names_what_is_wrong_with_an_env(env, message, cli):
    done = cli("check", *SMALL, *ALGOS["ppo"], *env)
    assert (done.status, message in done.err) == (2, True), done.err


def test_a_time_limit_mends_an_endless_env(cli):
    env = toy("Counter", truncates=False, max_episode_steps=500)
    assert cli("check", *SMALL, *ALGOS["ppo"], *env).status == 0


@pytest.mark.parametrize("place", ["import", "construction"])
def test_an_error_in_the_users_code_shows_their_frames_and_none_of_hydras(place, cli):
    Path(f"broken_{place}.py").write_text(
        "import rlx\n"
        "class Spec:\n"
        "    def __init__(self): 1 / 0\n"
        f"rlx.register('spec', 'broken_{place}', Spec)\n" + "Spec()" * (place == "import")
    )
    done = cli(*SMALL, f"imports=[broken_{place}]", f"spec=broken_{place}")
    assert done.status == 1
    assert f'broken_{place}.py", line 3' in done.err
    assert "/hydra/" not in done.err


def edited_dqn(cli, name, replacements):
    """The overrides for a copy of DQN with these changes."""
    assert cli("new", "algo", name, "--from", "dqn").status == 0
    source = Path(f"{name}.py").read_text()
    for old, new in replacements.items():
        assert source.count(old) == 1
        source = source.replace(old, new)
    Path(f"{name}.py").write_text(source)
    return [*SMALL, *ALGOS["dqn"], f"algo={name}", "steps=40", "hydra.run.dir=run"]


@pytest.mark.parametrize(
    ("name", "start", "change", "exact"),
    [
        ("in_tensor", "self.seen = torch.zeros(1)", "self.seen += 1", False),
        ("in_number", "self.seen = 0", "self.seen += 1", False),
        ("in_set", "self.seen = set()", "self.seen.add(step)", False),
        ("in_buffer", "self.register_buffer('seen', torch.zeros(1))", "self.seen += 1", True),
    ],
)
def test_state_that_no_checkpoint_holds_is_named(name, start, change, exact, cli):
    edits = {"super().__init__(setup)": f"super().__init__(setup); {start}"}
    edits["self.learn.set_lr("] = f"{change}; self.learn.set_lr("
    setting = edited_dqn(cli, name, edits)
    for command in (["check", *setting[:-1]], setting):
        assert cli(*command).err.count("Checkpoints do not hold DQN.seen") == (not exact)
    assert result("run")["exact"]
    assert ("lacks DQN.seen" in cli("resume", "run", "steps=50").err) != exact
    assert result("run")["exact"] == exact


@pytest.mark.parametrize("gradient_steps", [1, 2])
def test_a_logged_vector_is_named(gradient_steps, cli):
    setting = edited_dqn(cli, f"vector_{gradient_steps}", {"q.mean(),": "q,"})
    done = cli(*setting, f"algo.gradient_steps={gradient_steps}")
    assert "train/q must be one number, but it has shape (16,)" in done.err


@pytest.mark.parametrize(
    ("name", "observation", "method"),
    [
        ("divides", "float64", "forward(self, x): x /= 2"),
        ("by_one", "float64", "forward(self, x): x /= 1"),
        ("in_numpy", "float64", "forward(self, x): x.numpy()[:] /= 2"),
        ("rebinds", "tuple", "forward(self, x): x['1'] = x['1'].clone()"),
        ("rewards", "float64", "reward(self, x): x.clamp_(-1, 1)"),
    ],
)
def test_a_normaliser_that_works_in_place_is_refused(name, observation, method, cli):
    Path(f"{name}.py").write_text(
        "import rlx\n"
        "class Mine(rlx.normalization.Normalizer):\n"
        f"    def {method}; return x\n"
        f"rlx.register('normalization', '{name}', Mine)\n"
    )
    env = toy("Spaces", observation=observation)
    done = cli(*SMALL, *env, f"imports=[{name}]", f"normalization={name}")
    assert (done.status, f"{name} changes its input in place" in done.err) == (2, True), done.err


@pytest.mark.parametrize(("name", "plain"), [("Plain", True), ("Holding", False)])
def test_an_env_that_is_registered_as_a_class_can_be_collected(name, plain, cli):
    Path(f"{name}.py").write_text(
        "import gymnasium as gym, gymnasium.envs.classic_control\n"
        "class Mine(gym.envs.classic_control.CartPoleEnv):\n"
        "    def __init__(self, part): super().__init__()\n"
        f"gym.register('{name}-v0', Mine, kwargs={{'part': {'1' if plain else 'object()'}}})\n"
    )
    run = train(*ALGOS["dqn"], f"env.id={name}:{name}-v0", "steps=1")
    done = cli("collect", run, "--id", f"own/{name}-v0", "--episodes", 2)
    assert (done.status, "names no env" in done.err) == (0, not plain), done.err
    if plain:
        assert minari.load_dataset(f"own/{name}-v0").recover_environment().reset()
    assert (result(train(*offline(f"own/{name}-v0"), "steps=1"))["eval"] is not None) == plain
