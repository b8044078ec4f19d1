"""`device.compile=quick` must compute what torch does."""

import shutil

import pytest
import torch
from torch import nn
from torch._inductor import inductor_prims
from torch.nn import functional

from rlx.algorithms import Learner
from rlx.device import Device, torch_threads
from rlx.fastpath.quick import building
from rlx.fastpath.quick.operations import FOR_EACH, FORMULAS, SUMS, code_for
from rlx.fastpath.quick.program import Program
from rlx.fastpath.quick.tape import NotRepeatable, Tape
from rlx.fastpath.tricks import Tricks

from helpers import ALGOS, assert_same_run, build, needs_compiler, result, toy, train

aten = torch.ops.aten
ODD = [torch.nan, torch.inf, -torch.inf, 0.0, -0.0, 1e-20, 1e30]


def compiles(test):
    return pytest.mark.slow(needs_compiler(test))


def outputs(tape, *inputs):
    (program := Program(tape)).point_at(inputs)
    program.run()
    return program.outputs


def every_loop(x, y, counts):
    """`x` is (7, 5) and not contiguous, `y` is (5,), and `counts` (7, 1) is of large integers."""
    flags, moved = x > y, [x.clone(), y.clone()]
    torch._foreach_addcmul_(moved, torch._foreach_sub(moved, [x * 2, y * 3]), [x, y], 0.5)
    with_others = (torch.add, torch.sub, torch.rsub, torch.mul, torch.div, torch.eq, torch.ne)
    with_others += (torch.lt, torch.le, torch.gt, torch.ge)
    pairs = (x, y), (x, 0.1), (x, -torch.inf), (counts, -3), (counts, x)
    return [
        *(function(*pair) for function in with_others for pair in pairs),
        *(function(x) for function in (torch.neg, torch.abs, torch.reciprocal, torch.sqrt)),
        *(x.relu(), x.tanh(), x**2, x**1, x.add(y, alpha=0.3), x.addcmul(x, y, value=-2)),
        *(x.minimum(y), x.maximum(y), x.lerp(y, 0.1), x.lerp(y, 0.9), x.where(flags, y)),
        *(x.clamp(-0.5, 0.5), x.clamp(min=y), x.clamp(max=y), counts.clamp(min=0)),
        *(x.masked_fill(flags, 2), flags.logical_and(x), flags | (x > 0), flags.float(), x.bool()),
        *(aten.tanh_backward(x, y), aten.threshold_backward(x, y, 0), inductor_prims.fma(x, y, x)),
        *(torch.zeros(2), torch.ones(2), x.new_zeros(2), x.new_ones(2), x.clone().zero_()),
        *(torch.zeros_like(x), torch.ones_like(x), torch.full_like(x, 0.5), torch.scalar_tensor(3)),
        *(x.clone().copy_(y), torch.cat([x, x[:, 1:3]], -1), torch.stack([x, x * y], 1), *moved),
        *(x.sum(), x.sum(0), x.sum(1, keepdim=True), x.mean(-1), x[3:, None].mean((0, 2))),
        *(torch.linalg.vector_norm(x[4]), y.expand(3, 5).sum(0), x[4, 4].sum()),
        *(x.exp(), x[3:].sin(), x[3:].cos(), x[counts % 14 - 7], counts[counts[:, 0] % 7]),
        *(x.gather(1, counts % 5), x.gather(-2, counts[:3] % 7), x.scatter_add(0, counts % 7, x)),
        *(x.log_softmax(-1), x[3:].log_softmax(0), x[:, 4].std(), x[4].std(correction=0)),
        *(x.repeat(1, 4).sum(0), x[3:].repeat(5, 1).T.sum(0, keepdim=True), x[3:].std()),
        aten._log_softmax_backward_data(x[3:], x[2:-1], 1, torch.float32),
        *(x.argmax(1), x.argmax(0, keepdim=True), flags.float().argmax(-1), x[3:].argmax()),
        *(aten.huber_loss(x, x * y, 0, 0.5), aten.huber_loss_backward(x, x, x * y, 0, 0.5)),
        *(aten.huber_loss(x[3:], -x[3:], 1, 0.5), x.div(y, rounding_mode="floor")),
        *(x[3:] @ x[3:].T, functional.linear(x[3:], x[2:], x[6].clone())),
        *(
            x[3:].log(),
            x[3:].softmax(0),
            *x[3:].max(1),
            x[:0].sum(0),
            counts.masked_fill(counts < 0, 1.0),
        ),
    ]


def operands(seed):
    torch.manual_seed(seed)
    x, y = torch.randn(6, 7)[1:].T, torch.randn(5)
    x[0], x[1, :2], x[2, 0], y[4] = torch.tensor(ODD[:5]), torch.tensor(ODD[5:]), y[0], torch.nan
    return x, y, torch.randint(-(2**40), 2**40, (7, 1))


def test_no_loop_is_left_out():
    written = [each for each in Tape(every_loop, operands(0)).operations if code_for(each)]
    names = {each.function._opname.removesuffix("_") for each in written}
    assert names >= {*FORMULAS, *SUMS, "pow", "clamp", "argmax", "cat", "stack", "mm", "addmm"}
    assert names >= {"index", "gather", "scatter_add", "_log_softmax", "_log_softmax_backward_data"}
    assert "std" in names
    assert {str(each.function) for each in written} >= FOR_EACH.keys()


@compiles
def test_each_loop_gives_what_torch_does_on_other_inputs():
    given = outputs(Tape(every_loop, operands(0)), *operands(1))
    torch.testing.assert_close(given, every_loop(*operands(1)), equal_nan=True)


@compiles
@pytest.mark.parametrize("threads", [1, 2])
def test_tanh_and_products_are_precise(threads):
    sizes = [(300, 64, 64), (33, 64, 2), (5, 3, 37), (64, 300, 4), (9, 1500, 20)]
    pairs = [(torch.randn(a, b), torch.randn(b, c)) for a, b, c in sizes]
    pairs += [(left.T.contiguous().T, right.T.contiguous().T) for left, right in pairs]
    pairs += [(left, right.T.contiguous().T) for left, right in pairs[: len(sizes)]]
    x = torch.logspace(-30, 2, 40_000)
    inputs = [torch.cat([x, -x]), *(each for pair in pairs for each in pair)]

    def step(x, *factors):
        return [x.tanh(), *map(torch.mm, factors[::2], factors[1::2])]

    with torch_threads(threads):
        tanh, *products = outputs(Tape(step, inputs), *inputs)
    exact = [each.float() for each in step(*(each.double() for each in inputs))]
    torch.testing.assert_close(tanh, exact[0], rtol=4e-7, atol=0)
    torch.testing.assert_close(products, exact[1:], rtol=1e-5, atol=1e-4)


@compiles
def test_exp_and_log_softmax_are_precise_over_their_whole_range():
    torch.manual_seed(0)
    x, logits = torch.linspace(-110, 90, 200_001), torch.randn(5000, 16) * torch.rand(5000, 1) * 9
    logits[::7, 3], logits[::11, 5] = -torch.inf, -1e9

    def step(x, logits):
        return [x.exp(), logits.log_softmax(1), logits[:, :2].log_softmax(1)]

    exp, *log_probs = outputs(Tape(step, [x, logits]), x, logits)
    exact = [each.float() for each in step(x.double(), logits.double())]
    torch.testing.assert_close(exp, exact[0], rtol=2.4e-7, atol=3e-45)
    torch.testing.assert_close(log_probs, exact[1:], rtol=4e-7, atol=4e-7)


@compiles
def test_a_result_is_written_over_an_argument_only_where_that_is_safe():
    def step(x):
        turned, row, again, narrow = (x + n for n in range(4))
        return [turned * turned.T, row - row[0], again.tanh() + again, narrow[:, :2].neg(), -x]

    x = torch.randn(20, 20, generator=torch.manual_seed(0))
    given = x.clone()
    torch.testing.assert_close(outputs(Tape(step, [given]), given), step(x))
    assert torch.equal(given, x)


@compiles
def test_results_share_memory_as_the_steps_do_and_outlast_the_next_run():
    def step(x):
        return [x.add_(1), (doubled := 2 * x), doubled[1:], x + 1]

    program, x = Program(Tape(step, [torch.zeros(2)])), torch.tensor([9.0, 1, 2])[1:]
    program.point_at([x])
    program.run()
    same, doubled, last, more = program.results()
    program.run()
    last += 10
    assert [each.tolist() for each in (same, doubled, more)] == [[3, 4], [4, 16], [3, 4]]


@compiles
def test_an_index_out_of_range_is_an_error():
    def step(x, row, taken, given):
        return [x[row], x.gather(0, taken), x.scatter_add(0, given, x)]

    x, indices = torch.ones(3), torch.zeros(3, 1, dtype=torch.int64)
    program = Program(Tape(step, [x, *indices]))
    for wrong in ([3, 0, 0], [-4, 0, 0], [0, 3, 0], [0, -1, 0], [0, 0, 3], [0, 0, -1]):
        program.point_at([x, *torch.tensor(wrong)[:, None]])
        with pytest.raises(IndexError):
            program.run()


def test_a_tape_changes_nothing():
    x, before = torch.ones(3), torch.get_rng_state()
    Tape(lambda x: [x.add_(torch.rand(3))], [x])
    assert x.tolist() == [1, 1, 1]
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    "step",
    [
        lambda x: x * x.sum().item(),
        lambda x: x[x > 0],
        lambda x: x.nonzero(),
        lambda x: x.unsqueeze_(0),
        lambda x: torch.tensor([1.0]).add_(x.sum()),
    ],
)
def test_a_step_that_is_no_fixed_list_of_operations_is_refused(step):
    with pytest.raises(NotRepeatable):
        Tape(lambda x: [step(x)], [torch.ones(3)])


def learnt(compile, repeat=False, average=None):
    """The rows and weights after eight steps, with dropout, a target, and numbers that change."""
    torch.manual_seed(0)
    net = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Dropout(0.2), nn.Linear(8, 1))
    target, scale, rows = nn.Linear(4, 8).requires_grad_(False), [1.0], []

    def loss(x):
        return (net(x) - scale[0] * target(x).sum(1, keepdim=True)).square().mean(), {}

    learn = Learner("x", loss, net.parameters(), 0.01, targets=[(target, net[0])], tau=0.1)
    learn.prepare(
        Device("cpu", compile=compile), False, tricks=(tricks := Tricks()), average=average
    )
    for scale[0] in (1.0, 2.0):
        net[0].weight.data = 0.9 * net[0].weight.data  # in memory of its own
        whole = torch.randn(12, 4)
        rows += learn.repeat(over=whole, parts=4) if repeat else map(learn, whole.chunk(4))
    assert tricks.used == ({"quick_compile"} if compile else set())
    numbers = torch.tensor([[float(value) for value in row.values()] for row in rows])
    return numbers, net.state_dict(), target.state_dict()


@compiles
def test_a_learner_takes_the_eager_steps_whether_or_not_they_are_replayed():
    def halved(gradients, scalars):
        return [each / 2 for each in gradients], scalars

    single = learnt("quick", average=halved)
    torch.testing.assert_close(single, learnt(False, average=halved))
    torch.testing.assert_close(single, learnt("quick", True, halved), rtol=0, atol=0)


@compiles
@pytest.mark.parametrize("algo", ["ppo", "dqn", "sac"])
def test_a_run_learns_as_an_eager_one_and_resumes_exactly(algo, cli):
    setting = [*ALGOS[algo], *toy("Walk", continuous=algo != "dqn"), "steps=64"]
    runs = [
        build(*setting, f"device.compile={how}", "checkpoint.every=36")
        for how in ("quick", "false")
    ]
    assert ["quick_compile" in run.train()["fastpath"] for run in runs] == [True, False]
    quick, eager = (list(run.algorithm.parameters()) for run in runs)
    torch.testing.assert_close(quick, eager, rtol=1e-3, atol=1e-4)
    shutil.copytree(runs[0].folder, "resumed")
    assert cli("resume", "resumed", "--checkpoint", 36).status == 0
    assert result("resumed")["exact"]
    assert_same_run("resumed", runs[0].folder)


@compiles
def test_a_resume_that_cannot_build_its_loops_goes_on_but_is_not_exact(monkeypatch, cli):
    folder = train(*ALGOS["dqn"], "steps=30", "device.compile=quick")
    monkeypatch.setattr(building, "FLAGS", "--no-such-flag")
    # Inductor would be next, and takes long.
    monkeypatch.setattr("torch._inductor.compile_fx.compile_fx", lambda graph, *_, **__: graph)
    done = cli("resume", folder, "steps=40")
    assert (done.status, done.err.count("quick_compile does not work")) == (0, 1)
    assert not result(folder)["exact"]
