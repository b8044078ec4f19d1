"""A small MLP policy in NumPy, which acts on a step's few rows in a fraction of torch's time.

Only the modules that are known here, exactly, are translated. All others act in torch.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from torch import Tensor, nn

from rlx.fastpath.tricks import Tricks
from rlx.networks.distributions import FORBIDDEN, HALF_LOG_TAU
from rlx.networks.encoders import FeedForward
from rlx.networks.heads import CategoricalHead, GaussianHead, QHead
from rlx.networks.inputs import Flat, Inputs, OneHot
from rlx.networks.policy import Actor, Policy
from rlx.normalization.normalizer import Normalizer
from rlx.normalization.standardizing import RunningNormalizer
from rlx.spec.tree import Array

# Multiply-adds in a product. From here on NumPy's library may start threads of its own.
MOST_WORK = 2**18
MOST_PRODUCTS = 4  # that a layer's rows are split into. With more work, torch is as fast
Layer = Callable[[Array], Array]


class Untranslatable(Exception):
    pass


def _known(module: Any, *kinds: type) -> Any:
    if type(module) not in kinds or "forward" in vars(module):
        raise Untranslatable
    if module._forward_hooks or module._forward_pre_hooks:
        raise Untranslatable
    return module


def _view(tensor: Tensor) -> Array:
    if not tensor.is_cpu:
        raise Untranslatable
    return tensor.detach().numpy()


def _layer(module: nn.Module, rows: int) -> Layer:
    layer = _known(module, nn.Linear, nn.Tanh, nn.ReLU, nn.LayerNorm)
    if isinstance(layer, nn.Tanh):
        return np.tanh
    if isinstance(layer, nn.ReLU):
        return lambda values: np.maximum(values, 0)
    if isinstance(layer, nn.LayerNorm):
        return _layer_norm(layer)
    at_once = MOST_WORK // layer.weight.numel()
    if layer.bias is None or rows > MOST_PRODUCTS * at_once:
        raise Untranslatable
    weight, bias = _view(layer.weight).T, _view(layer.bias)
    if rows <= at_once:
        return lambda values: values.dot(weight) + bias
    parts = [slice(first, first + at_once) for first in range(0, rows, at_once)]
    return lambda values: np.concatenate([values[part].dot(weight) for part in parts]) + bias


def _layer_norm(layer: nn.LayerNorm) -> Layer:
    if layer.weight is None or layer.bias is None:
        raise Untranslatable
    weight, bias, eps = _view(layer.weight), _view(layer.bias), layer.eps

    def normalized(values: Array) -> Array:
        centered = values - values.mean(-1, keepdims=True)
        spread = np.sqrt((centered * centered).mean(-1, keepdims=True) + eps)
        return np.asarray(centered / spread * weight + bias)

    return normalized


def _normalizing(normalizer: Any) -> list[Layer]:
    if not getattr(_known(normalizer, Normalizer, RunningNormalizer), "paths", None):
        return []
    if normalizer.paths != [()]:
        raise Untranslatable
    (moments,), clip = normalizer.moments, normalizer.clip or np.inf
    center, scale = _view(moments.center), _view(moments.scale)
    return [lambda values: np.minimum(np.maximum((values - center) * scale, -clip), clip)]


def _require_vector(module: nn.Module) -> None:
    if _known(module, Flat).rank != 1 or module.byte_range != 1:
        raise Untranslatable


def _leaf(module: nn.Module) -> Layer:
    if not isinstance(module, OneHot):
        _require_vector(module)
        return lambda values: values
    element, category = _view(_known(module, OneHot).element), _view(module.category)
    return lambda values: values.reshape(len(values), -1)[:, element] == category


def _joining(inputs: Inputs) -> Callable[[Any], Array]:
    leaves = list(zip(inputs.paths, map(_leaf, inputs.leaves), strict=True))
    return lambda seen: np.concatenate(
        [leaf(seen[path].numpy()) for path, leaf in leaves], 1, dtype=np.float32
    )


class NumpyPolicy:
    """Works on views of the weights, so it must be made again after a module is replaced."""

    def __init__(self, policy: Policy, rows: int) -> None:
        actor = _known(_known(policy, Policy).actor, Actor)
        encoder = _known(actor.encoder, FeedForward)
        inputs = _known(encoder.inputs, Inputs)
        self._masking = actor.masking
        self._layers = _normalizing(policy.normalizer)
        if self._masking is None:
            if inputs.paths != [()]:
                raise Untranslatable
            _require_vector(inputs.leaves[0])
        else:
            self._layers.append(_joining(inputs))
        self._layers += [_layer(each, rows) for each in _known(encoder.layers, nn.Sequential)]

        self._head = head = _known(actor.head, CategoricalHead, GaussianHead, QHead)
        if isinstance(head, CategoricalHead):
            self._layers.append(_layer(head.logits, rows))
            self._padding = _view(head.padding)
        elif isinstance(head, GaussianHead):
            self._layers += [_layer(head.mean, rows), *[np.tanh] * head.squash]
            self._log_std = _view(head.log_std)
        else:  # a dueling head shifts all of a row's values alike
            self._layers.append(_layer(head.values, rows))

    def draw(self, observation: Any, rng: np.random.Generator) -> tuple[Array, Array]:
        """As the head's distribution draws, from the same noise, with the log-probabilities."""
        output, legal = observation, None
        if self._masking is None:
            output = observation.numpy().astype(np.float32, copy=False)
        else:
            legal = self._masking.legal(observation, 1).numpy()
        for layer in self._layers:
            output = layer(output)
        if isinstance(self._head, GaussianHead):
            log_std = np.maximum(self._log_std, -5)
            noise = rng.standard_normal(output.shape, dtype=np.float32)
            log_prob = (-0.5 * noise * noise - (log_std + HALF_LOG_TAU)).sum(-1)
            return output + np.exp(log_std) * noise, log_prob
        if isinstance(self._head, QHead):
            output = output if legal is None else np.where(legal[:, 0], output, -np.inf)
            return output.argmax(-1, keepdims=True), np.zeros(len(output), np.float32)
        logits = output.reshape(-1, *self._padding.shape) + self._padding
        logits = logits if legal is None else np.where(legal, logits, FORBIDDEN)
        action = (logits + rng.gumbel(size=logits.shape)).argmax(-1)
        chosen = logits.reshape(action.size, -1)[np.arange(action.size), action.ravel()]
        return action, (chosen.reshape(action.shape) - np.logaddexp.reduce(logits, -1)).sum(-1)


def translated(policy: Policy, rows: int, tricks: Tricks) -> NumpyPolicy | None:
    """The policy in NumPy for `rows` envs, or None if it must act in torch."""
    if not tricks.allows("numpy_policy"):
        return None
    try:
        in_numpy = NumpyPolicy(policy, rows)
    except Untranslatable:
        return None
    except Exception as error:
        tricks.give_up("numpy_policy", error)
        return None
    tricks.used.add("numpy_policy")
    return in_numpy
