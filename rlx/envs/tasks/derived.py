"""What an env works out from its attributes as it is made. It must follow `env.set`."""

import ast
import copy
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import gymnasium as gym
from gymnasium.utils.env_checker import data_equivalence

from rlx.errors import ConfigError
from rlx.util.source import methods, own_attribute, written_later

PURE_MODULES = ("math", "numpy")
PURE_BUILTINS = ("abs", "float", "int", "len", "max", "min", "round", "sum", "tuple")
# MuJoCo's compiler builds masses, meshes and collision bounds from these.
COMPILED = (
    *("geom_size", "geom_pos", "geom_quat", "geom_type", "geom_margin", "geom_gap"),
    *("geom_contype", "geom_conaffinity", "mesh_", "flex_", "hfield_size"),
)


class Formula(NamedTuple):
    """`self.name = value`, where the constructor's `arguments` are kept as attributes."""

    name: str
    value: ast.expr
    scope: dict[str, Any]  # of the constructor's module
    arguments: dict[str, str]

    def result(self, env: Any) -> Any:
        given = {argument: getattr(env, name) for argument, name in self.arguments.items()}
        code = compile(ast.Expression(self.value), "<formula>", "eval")
        return eval(code, self.scope | given | {"self": env})

    def holds_in(self, env: Any) -> bool:
        """Whether it is plain arithmetic, which gives the value that the env has."""
        calls = (node.func for node in ast.walk(self.value) if isinstance(node, ast.Call))
        try:
            if not all(map(self._is_pure, calls)):
                return False
            return data_equivalence(self.result(env), getattr(env, self.name), exact=True)
        except Exception:  # such as a local variable
            return False

    def _is_pure(self, function: ast.expr) -> bool:
        match function:
            case ast.Attribute(value=ast.Name(id=module)):
                return self.scope[module].__name__ in PURE_MODULES
            case ast.Name(id=name):
                return name in PURE_BUILTINS
        return False


class Derived:
    """`keys` are the config's, by the path that each sets. What cannot follow them is refused.

    CartPole, for one, works `polemass_length` out from `length` in its constructor.
    """

    def __init__(self, env: Any, keys: dict[str, str]) -> None:
        self._env, self._formulas = env, list[Formula]()
        self._action_space: tuple[Formula, str] | None = None
        physics = [path for path in keys if is_physics(env, path)]
        for path in physics:
            _require_settable(env.model, path, keys[path])
        self._has_constants = any(not path.startswith("model.opt.") for path in physics)

        sources = {path.partition(".")[0]: key for path, key in keys.items() if path not in physics}
        for formula, inputs in _formulas(type(env)) if sources else ():
            used = [name for name in sources if name in inputs and name != formula.name]
            if not used or formula.name in keys or not hasattr(env, formula.name):
                continue
            if formula.name == "action_space":
                self._action_space = formula, sources[used[0]]
            elif formula.holds_in(env):
                self._formulas.append(formula)
                sources[formula.name] = sources[used[0]]
            elif _would_go_stale(env, formula.name, [getattr(env, name) for name in used]):
                key = sources[used[0]]
                raise ConfigError(
                    f"{type(env).__name__} works {formula.name} out from {used[0]} as it is made, "
                    f"so {key} would not reach it. Pass the value in `kwargs` instead, or set "
                    f"{formula.name} too."
                )

    def update(self) -> None:
        for formula in self._formulas:
            setattr(self._env, formula.name, copy.deepcopy(formula.result(self._env)))
        if self._action_space:
            _require_actions_in_reach(self._env, *self._action_space)
        # What the env's own methods change is theirs from here on.
        kind: Any = type(self._env)
        self._formulas = [each for each in self._formulas if each.name not in written_later(kind)]
        if self._has_constants:
            mujoco, model = sys.modules["mujoco"], self._env.model
            mujoco.mj_setConst(model, mujoco.MjData(model))


def is_physics(env: Any, path: str) -> bool:
    """Whether the path leads into a MuJoCo model."""
    kind = getattr(sys.modules.get("mujoco"), "MjModel", ())
    return path.startswith("model.") and isinstance(env.model, kind)


def _require_settable(model: Any, path: str, key: str) -> None:
    _, field, *index = path.split(".")
    # The world's own collision bounds cover the bodies that are fixed to it.
    fixed = model.body_weldid == 0
    moves_fixed = field in ("body_pos", "body_quat") and (not index or fixed[int(index[0])])
    if moves_fixed or field.startswith(COMPILED):
        raise ConfigError(
            f"{key} cannot be set, since MuJoCo works masses or collision bounds out from {field} "
            "as it loads the model. Change a copy of the XML, and name that in `kwargs.xml_file`."
        )


def _require_actions_in_reach(env: Any, formula: Formula, key: str) -> None:
    """The space stays as it is, so a limit on actions can be lowered, but not raised."""
    space = env.action_space
    try:
        wanted = formula.result(env)
    except Exception:  # such as a local variable
        return
    if isinstance(space, gym.spaces.Box) and wanted.shape == space.shape:
        is_beyond = (wanted.low < space.low).any() or (wanted.high > space.high).any()
    else:
        is_beyond = wanted != space
    if is_beyond:
        raise ConfigError(
            f"{key} calls for the actions {wanted}, but a space cannot change: it stays {space}. "
            "Pass the value in `kwargs`, or in a subclass of the env."
        )


def _would_go_stale(env: Any, name: str, inputs: list[Any]) -> bool:
    """A container that is passed on still shows what is set in it. A number does not."""
    kind: Any = type(env)
    is_copied = any(isinstance(value, int | float | str | tuple) for value in inputs)
    is_space = isinstance(getattr(env, name), gym.Space)
    return is_copied and not is_space and name not in written_later(kind)


def _formulas(kind: type) -> Iterator[tuple[Formula, set[str]]]:
    """In the order in which they run, each with the attributes that it depends on."""
    for constructor, source in methods(kind):
        assigned = list(_assignments(source)) if source.name == "__init__" else []
        arguments: dict[str, str] = {}
        for target, value in reversed(assigned):
            match target, value:
                case ast.Attribute(value=ast.Name(id="self"), attr=name), ast.Name(id=argument):
                    arguments[argument] = name
        variables = {argument: {name} for argument, name in arguments.items()}
        for target, value in assigned:
            nodes = [] if isinstance(value, ast.Lambda) else list(ast.walk(value))
            inputs = set(filter(None, map(own_attribute, nodes)))
            inputs.update(*(variables.get(n.id, ()) for n in nodes if isinstance(n, ast.Name)))
            match target:
                case ast.Name(id=variable):
                    variables[variable] = variables.get(variable, set()) | inputs
                case ast.Attribute(value=ast.Name(id="self"), attr=name):
                    yield Formula(name, value, constructor.__globals__, arguments), inputs


def _assignments(function: ast.FunctionDef) -> Iterator[tuple[ast.expr, ast.expr]]:
    statements = (node for node in ast.walk(function) if isinstance(node, ast.stmt))
    for statement in sorted(statements, key=lambda node: node.lineno):
        match statement:
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                yield from zip(targets, values, strict=False)
            case ast.Assign(targets, value):
                yield from ((target, value) for target in targets)
            case ast.AnnAssign(target, _, ast.expr() as value):
                yield target, value
