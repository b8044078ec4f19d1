"""Every shipped part trains and resumes under CUDA's rules, which a stand-in device enforces."""

import re
import shutil
from pathlib import Path

import pytest

from rlx.config import registry
from rlx.store import tensor_files

from games import game
from helpers import (
    ALGOS,
    REPOSITORY,
    SMALL,
    SMALL_CNN,
    assert_same_run,
    metrics,
    offline,
    record,
    research,
    result,
    toy,
    train,
)
from stand_in_machine import Machine

pytestmark = pytest.mark.slow

ON_CUDA = [*(key for key in SMALL if key != "device=cpu"), "device=cuda"]
PPO, DQN, PQN, SAC = (ALGOS[name] for name in ("ppo", "dqn", "pqn", "sac"))
TASKS = ["variants={a:{},b:{set:{gravity:3.0}}}", "tasks=sequence", "tasks.order=[a,b]"]
DEPTHS = ["env.id=torch_envs:Depths-v0", "env.num_envs=2", "algo.rollout_steps=8"]
POINT_MASS = [*PPO, "env.id=rlx/PointMass-v0", "env.num_envs=2", "algo.rollout_steps=8"]
CAMERAS = [*toy("Spaces", observation="cameras"), *SMALL_CNN]
UINT16 = toy("Spaces", observation="uint16")
# Names in capitals stand for datasets, which are recorded once.
DATASETS = {"CHOICES": "CartPole-v1", "NUMBERS": "Pendulum-v1"}
ENVS = {"one choice": "CHOICES", "bounded numbers": "NUMBERS"}
# These keep an online algorithm's run short, if it has them.
SHORT = {"rollout_steps": 16, "epochs": 2, "warmup_steps": 20, "update_every": 6}
SHORT |= {"target_every": 3, "critic_hidden": [8], "renorm_warmup": 2, "action_samples": 2}


def algorithm_settings():
    """Each algorithm with each of the two usual kinds of action that it takes."""
    for name in registry.SHIPPED["algo"]:
        algorithm, keys = registry.component("algo", name), registry.parameters("algo", name)
        short = [f"algo.{key}={value}" for key, value in SHORT.items() if key in keys]
        kinds = [kind for kind in ENVS if kind in algorithm.action_kinds]
        assert kinds, f"Add an env for the actions of algo={name}."
        for kind in kinds:
            is_offline = algorithm.learns_from == "dataset"
            source = ENVS[kind] if is_offline else f"env.id={DATASETS[ENVS[kind]]}"
            yield f"{name}, {kind}", [f"algo={name}", *short, source]


ALGORITHMS = dict(algorithm_settings())
FEATURES = {
    "n-step, stacked images, wrapped round": [
        *(*DQN, *toy("Spaces", observation="image_and_vector"), *SMALL_CNN, "wrapper.stack=2"),
        *("batch=nstep", "buffer.capacity=30", "optimizer=rmsprop"),
    ],
    "priorities, dropout, nested": [
        *(*SAC, *toy("Spaces", observation="nested", action="box"), "batch=prioritized"),
        *("algo.critic_dropout=0.1", "algo.critics=3", "normalization=running"),
    ],
    "hindsight": [*DQN, *research("Reach", discrete=True), "batch=hindsight", "optimizer=sgd"],
    "slices, GRU": [
        *("algo=bc", "CHOICES", "batch=slices", "batch.length=3", "network=gru"),
        *("network.memory=4", "normalization=dataset"),
    ],
    "relative chunks": [
        "algo=bc",
        "NUMBERS",
        "algo.chunk=3",
        "algo.relative_to=observation",
        "algo.relative_indices=[2]",
    ],
    "episodes": ["algo=bc", "NUMBERS", "batch=episodes", "batch.size=2"],
    "LSTM, masks, info": [
        *(*PPO, *research("Doors"), "network=lstm", "network.memory=4", "algo.sequence_length=3"),
        *("spec.action_mask=info.legal.now", "env.info_keys=[terms.room:sum]"),
    ],
    "nested actions": [*PPO, *research("Panel")],
    "a dataset beside replay, a schedule": [
        *(*DQN, "CHOICES", "env=dataset", "batch.offline_share=0.5", "buffer=memmap"),
        "algo.gamma={start:0.9,end:0.99,steps:48}",
    ],
    "l2, through replay": [*DQN, *TASKS, "continual=l2", "algo.warmup_steps=8"],
    "ewc": [*PPO, *TASKS, "continual=ewc", "continual.samples=3"],
    "cloning": [*PQN, *TASKS, "continual=cloning", "continual.keep=8"],
    "shrink and perturb": [*PPO, *TASKS, "continual=shrink_perturb"],
    "rainbow, residual": [
        *ALGOS["qrdqn"],
        "batch=prioritized",
        "algo.noisy=0.5",
        "network=residual",
    ],
    "shifts, a shared encoder": [
        *(*SAC, *toy("Spaces", observation="cameras", action="box"), *SMALL_CNN),
        *("augment=shift", "network.share_encoder=true"),
    ],
    "crops, impala": [*PQN, *CAMERAS, "augment=crop", "network.image=impala"],
    "colours": [*DQN, *CAMERAS, "augment=color"],
    "add-ons on rollouts": [*PPO, "CHOICES", "addons=[gail,rnd,episodic]"],
    "add-ons in torch": [*POINT_MASS, "imports=[own_addons]", "addons=[rnd,pictures]"],
    "add-ons offline": ["algo=iql", "NUMBERS", "imports=[own_addons]", "addons=[noisy,decode]"],
    "a constraint, priorities of n steps": [
        *(*DQN, "env.id=paired_envs:Lever-v0", "batch=prioritized", "batch.n=2"),
        "addons={constraint:{cost:wave,limit:1}}",
    ],
    "a team": [*PPO, *game("Relay"), "agents.critic=central", "algo.rollout_steps=8"],
    "self-play": [*DQN, *game("Trap", rounds=2), "opponents=pool", "opponents.every=10"],
    "an env in torch": [*POINT_MASS, "normalization=running"],
    "CartPole in torch": [*PPO, "env.id=rlx/CartPole-v0", *POINT_MASS[-2:]],
    "an env in torch, uint16": [*PQN, *DEPTHS],
    "an env in torch, through replay": [*DQN, *DEPTHS[:2]],
    "uint16 in PPO": [*PPO, *UINT16],
    "uint16 in PQN": [*PQN, *UINT16],
    "uint16 in replay": [*DQN, *UINT16, "env.num_envs=2"],
}
SETTINGS = ALGORITHMS | FEATURES
BATCHES_THAT_WAIT = ("prioritized", "hindsight", "episodes")


@pytest.fixture(scope="module")
def machine():
    with Machine() as started:
        yield started


@pytest.fixture(scope="module")
def datasets():
    return {name: offline(record(env, 4, 12))[1:] for name, env in DATASETS.items()}


@pytest.fixture
def on_cuda(machine, datasets):
    """Trains on the stand-in, into the folder `run`, and gives its `Traffic`."""

    def run(*setting, folder="run", **machine_has):
        keys = [key for given in setting for key in datasets.get(given, [given])]
        done = machine.rlx(*ON_CUDA, *keys, f"hydra.run.dir={folder}", **machine_has)
        assert done.status == 0, done.said
        return done.traffic

    return run


def learns_from(setting):
    name = next(key for key in setting if key.startswith("algo=")).removeprefix("algo=")
    return registry.component("algo", name).learns_from


def assert_resumes_exactly(machine, step):
    shutil.copytree("run", "resumed")
    done = machine.rlx("resume", "resumed", "--checkpoint", step)
    assert (done.status, f"Resuming at step {step}" in done.said) == (0, True), done.said
    assert result("resumed")["exact"]
    assert_same_run("resumed", "run")


@pytest.mark.parametrize("name", SETTINGS)
def test_it_trains_and_resumes_exactly(name, machine, on_cuda):
    setting = SETTINGS[name]
    if "algo=dagger" in setting:
        setting = [*setting, f"teacher={train(setting[-1], 'network=gru', 'steps=1')}"]
    steps, checkpoint = (6, 4) if learns_from(setting) == "dataset" else (48, 30)
    traffic = on_cuda(*setting, f"steps={steps}", f"checkpoint.every={checkpoint}")
    assert traffic.bytes_sent  # or the run was not on the device
    assert any(name.startswith("loss/") for row in metrics("run") for name in row)
    assert_resumes_exactly(machine, checkpoint)
    if learns_from(setting) != "rollouts":
        should_wait = any(f"batch={batch}" in setting for batch in BATCHES_THAT_WAIT)
        assert bool(traffic.waits_in_updates) == should_wait, traffic.waits_in_updates


@pytest.mark.parametrize(
    "group", ["batch", "network", "augment", "normalization", "optimizer", "continual"]
)
def test_no_shipped_option_is_left_out(group):
    """A new one needs an entry in FEATURES."""
    defaults = {"transitions", "auto", "none", "adam"}
    tried = {key for setting in SETTINGS.values() for key in setting}
    assert {f"{group}={name}" for name in registry.SHIPPED[group].keys() - defaults} <= tried


def test_a_copy_from_an_earlier_release_trains_on_uint16(machine, on_cuda):
    shutil.copytree(REPOSITORY / "tests/format_1/project", ".", dirs_exist_ok=True)
    on_cuda("imports=[my_ppo]", "algo=my_ppo", *PPO[1:], *UINT16, "steps=24")


def test_the_mirror_and_the_device_change_no_number(on_cuda):
    setting = *FEATURES["n-step, stacked images, wrapped round"], "steps=48"
    mirrored, full = on_cuda(*setting), on_cuda(*setting, folder="full", free_memory=0)
    assert mirrored.bytes_sent < full.bytes_sent
    assert_same_run("run", "full")
    assert result("run") == result(train(*setting, "device.fastpath=false"))


# Waits, as docs/performance.md counts them.


def compared(on_cuda, setting, one, other):
    return [on_cuda(*setting, *keys, folder=f"run{n}") for n, keys in enumerate((one, other))]


def test_the_manual_names_the_batches_that_wait():
    page = (REPOSITORY / "docs/performance.md").read_text()
    section = page.partition("## On CUDA")[2].partition("\n## ")[0]
    assert set(re.findall(r"`batch=(\w+)`", section)) == set(BATCHES_THAT_WAIT)


@pytest.mark.parametrize("name", [n for n in SETTINGS if learns_from(SETTINGS[n]) == "rollouts"])
def test_more_epochs_on_a_rollout_wait_no_more(name, on_cuda):
    few, many = compared(
        on_cuda, [*SETTINGS[name], "steps=48"], ["algo.epochs=1"], ["algo.epochs=3"]
    )
    assert many.waits_in_updates == few.waits_in_updates
    assert bool(few.waits_in_updates) == ("algo=ppo" in SETTINGS[name])


def test_more_offline_updates_wait_no_more(on_cuda):
    few, many = compared(on_cuda, ["algo=iql", "NUMBERS"], ["steps=2"], ["steps=5"])
    assert many.waits == few.waits


def test_an_online_update_waits_once_for_all_that_it_logs(on_cuda):
    setting = *SAC, "env.id=Pendulum-v1", "steps=20", "algo.update_every=1"
    one, two = compared(on_cuda, setting, ["algo.warmup_steps=20"], ["algo.warmup_steps=19"])
    assert (two.waits - one.waits).total() == 1, two.waits - one.waits


@pytest.mark.parametrize(
    "setting", [POINT_MASS, [*PQN, *DEPTHS], [*PPO, *DEPTHS, "network=gru", "network.memory=4"]]
)
def test_a_step_of_an_env_in_torch_never_waits(setting, on_cuda):
    lengths = ([f"algo.rollout_steps={n}", f"steps={2 * n}"] for n in (6, 12))
    short, long = compared(on_cuda, setting, *lengths)
    assert long.waits == short.waits


# A run that moves between machines.


@pytest.mark.parametrize("setting", [POINT_MASS, [*PPO, *DEPTHS], [*DQN, *DEPTHS[:2]]])
def test_an_env_in_torch_goes_on_without_its_gpu(setting, on_cuda, cli):
    on_cuda(*setting, "steps=22")
    done = cli("resume", "run", "steps=48", "device=cpu")
    assert (done.status, "fresh episodes" in done.err) == (0, True), done.err
    assert (result("run")["steps"], result("run")["exact"]) == (48, False)


def test_an_env_in_torch_moves_to_a_gpu(machine):
    train(*POINT_MASS, "steps=22", folder="run")
    done = machine.rlx("resume", "run", "steps=48", "device=cuda")
    assert (done.status, result("run")["exact"]) == (0, False), done.said


def test_a_run_on_the_cpu_resumes_exactly_beside_a_gpu(machine):
    train(*PPO, "steps=48", "checkpoint.every=30", folder="run")
    assert_resumes_exactly(machine, 30)


# The stand-in itself.


def planted(name, old, new, machine):
    """A copy of SAC with one line changed. Gives the keys that choose it."""
    assert machine.rlx("new", "algo", name, "--from", "sac").status == 0
    source = Path(f"{name}.py").read_text()
    assert source.count(old) == 1
    Path(f"{name}.py").write_text(source.replace(old, new))
    return [f"imports=[{name}]", f"algo={name}", *SAC[1:], "env.id=Pendulum-v1", "steps=20"]


def test_it_catches_noise_that_is_left_on_the_host(machine):
    setting = planted("hosted", "self.normal(", "torch.randn(", machine)
    done = machine.rlx(*ON_CUDA, *setting, "hydra.run.dir=run")
    assert (done.status, "on the same device" in done.said) == (1, True), done.said
    assert machine.rlx(*SMALL, *setting, "hydra.run.dir=on_cpu").status == 0


def test_it_catches_a_resume_that_forgets_the_gpus_generator(machine, on_cuda):
    on_cuda(*FEATURES["priorities, dropout, nested"], "steps=48", "checkpoint.every=30")
    state = tensor_files.load(path := Path("run/checkpoints/step_000000000030.pt"))
    state["globals"]["cuda"] = None
    tensor_files.save(path, state)
    with pytest.raises(AssertionError, match="fingerprint"):
        assert_resumes_exactly(machine, 30)


def test_it_catches_a_wait_in_a_gradient_step(machine, on_cuda):
    reading = "data.sample(1 + int(0 * self.log_temperature))"
    setting = planted("waiting", "data.sample()", reading, machine)
    assert on_cuda(*setting, "algo.gradient_steps=3").waits_in_updates.total() == 3


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("device + host", "same device"),
        ("host.add_(device[0])", "same device"),
        ("host[device]", "same device"),
        ("device.numpy()", "to numpy"),
        ("device.to(torch.uint16)[device]", "not implemented"),
        ("torch.rand(2, device=device.device, generator=torch.Generator())", "generator"),
        ("torch.Generator(device.device).set_state(torch.get_rng_state())", "wrong size"),
    ],
)
def test_what_it_refuses(code, error, machine):
    with pytest.raises((RuntimeError, TypeError), match=error):
        machine.evaluate(code)


@pytest.mark.parametrize(
    ("code", "waits"),
    [
        ("device[device] * host[1]", 0),
        ("host.pin_memory().to(device.device, non_blocking=True)", 0),
        ("host.to(device.device)", 1),
        ("device.sum().item()", 1),
        ("device.tolist()", 1),
        ("device[device > 1]", 1),
        ("device[host]", 1),
    ],
)
def test_what_it_counts_as_a_wait(code, waits, machine):
    assert machine.evaluate(code) == waits
