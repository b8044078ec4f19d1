import numpy as np
import pytest
import torch
from torch import nn

from rlx.algorithms import Learner
from rlx.device import Device, torch_threads

from helpers import needs_compiler

needs_avx2 = pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="no AVX2")


@pytest.mark.slow
@needs_compiler
@pytest.mark.parametrize("own_products", [False, pytest.param(True, marks=needs_avx2)])
def test_wide_layers_learn_the_same_when_compiled(capsys, monkeypatch, own_products):
    monkeypatch.setattr("rlx.fastpath.matmul.most_work", lambda: 2**24 if own_products else -1)

    def weights_after_steps(compile):
        torch.manual_seed(0)
        net = nn.Sequential(nn.Linear(200, 256), nn.Tanh(), nn.Linear(256, 192))
        learn = Learner("x", lambda x: (net(x).square().mean(), {}), net.parameters(), 1, eps=1)
        device = Device("cpu", compile=compile)
        device = device.settled(updates=1, work=1, images=False, debug=False)
        learn.prepare(device, debug=False)
        for x in torch.randn(5, 64, 200):
            learn(x)
        return net.state_dict()

    torch.testing.assert_close(weights_after_steps(True), weights_after_steps(False))
    assert "eagerly" not in capsys.readouterr().err


@pytest.mark.slow
@needs_compiler
@needs_avx2
def test_the_product_kernel_is_right_for_any_shape_strides_and_threads():
    from rlx.fastpath.matmul import product

    rng = np.random.default_rng(0)

    def matrix(rows, columns):
        # Small whole numbers, whose sums are exact in any order.
        whole = torch.from_numpy(rng.integers(-9, 9, (2 * rows + 1, 2 * columns))).float()
        plain = whole[:rows, :columns].contiguous()
        layouts = [plain, plain.T.contiguous().T, whole[1::2, ::2], plain[:1].expand(rows, -1)]
        return layouts[rng.integers(len(layouts))]

    for _ in range(1500):
        rows, terms, columns = rng.choice([0, 1, 2, 5, 16, 17, 33, 55, 64, 131, 256, 600], 3)
        left, right = matrix(rows, terms), matrix(terms, columns)
        bias = matrix(1, columns)[0].contiguous() if rng.random() < 0.5 else None
        room = torch.full((rows + 2, columns), 0.5)
        with torch_threads(int(rng.integers(1, 4))):
            product(left, right, bias, out=room[1:-1])
        assert torch.equal(room[1:-1], left @ right + (0 if bias is None else bias))
        assert (room[[0, -1]] == 0.5).all()


@pytest.mark.slow
@needs_compiler
@needs_avx2
@pytest.mark.parametrize("sizes", [(64, 64), (64, 4), (1, 64), (17, 70), (200, 130)], ids=str)
def test_a_layers_products_round_alike_on_any_number_of_threads(sizes):
    from rlx.fastpath.matmul import product

    torch.manual_seed(0)
    weight, (gradient, x) = torch.randn(sizes), (torch.randn(2100, size) for size in sizes)
    for left, right in (x, weight.T), (gradient, weight), (gradient.T, x):
        results = torch.empty(3, len(left), right.shape[1])
        for threads, out in enumerate(results, 1):
            with torch_threads(threads):
                product(left, right, out=out)
        assert (results == results[0]).all()
        exact = (left.double() @ right.double()).float()
        torch.testing.assert_close(results[0], exact, rtol=1e-5, atol=5e-4)
