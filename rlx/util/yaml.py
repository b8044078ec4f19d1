"""Reading YAML files: those that people write, and those that rlx stores."""

import re
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml

from rlx.errors import ConfigError, DataError

MOST_BYTES, MOST_VALUES, MOST_DEPTH = 1_000_000, 50_000, 40
PACKAGE = re.compile(r"^#\s*@package\s+(\S+)\s*$", re.MULTILINE)
NESTING: dict[type, int] = {yaml.MappingStartEvent: 1, yaml.SequenceStartEvent: 1}
NESTING |= {yaml.MappingEndEvent: -1, yaml.SequenceEndEvent: -1}


class Loader(yaml.SafeLoader):
    """Refuses duplicate keys and endless nesting. Reads 1e6 as a number, and a date as text."""

    depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        if self.depth > MOST_DEPTH:
            raise _problem(f"it nests deeper than {MOST_DEPTH} levels", self.get_mark())
        node = super().compose_node(parent, index)
        self.depth -= 1
        if isinstance(node, yaml.MappingNode):
            seen = set()
            for key, _ in node.value:
                if isinstance(key, yaml.ScalarNode):
                    if key.value in seen:
                        raise _problem(f"the key {key.value} stands twice", key.start_mark)
                    seen.add(key.value)
        return node


Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"^[-+]?(\d[\d_]*\.?[\d_]*|\.\d[\d_]*)[eE][-+]?\d+$"),
    list("-+0123456789."),
)
Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def read_yaml(path: Path) -> tuple[dict[str, Any], str | None]:
    """The file's mapping, and the package that its `# @package` comment names."""
    if path.stat().st_size > MOST_BYTES:
        raise ConfigError(f"{path} is larger than the {MOST_BYTES:,} bytes that a config may have.")
    try:
        text = path.read_text(encoding="utf-8-sig")
        loader = Loader(text)
        root = loader.get_single_node()
        if root is not None:
            _limit_size(root)
        content = {} if root is None else loader.construct_document(root)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConfigError(
            f"{path}, line {line}: this is not UTF-8. Save the file as UTF-8."
        ) from None
    except yaml.MarkedYAMLError as error:
        place = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        reason = "indent with spaces, not tabs" if "'\\t'" in str(error.problem) else error.problem
        raise ConfigError(f"{path}{place}: {reason}.") from None
    except yaml.YAMLError as error:
        raise ConfigError(
            f"{path}: {str(error).splitlines()[0]}. Save the file as UTF-8."
        ) from None
    if not isinstance(content, dict):
        raise ConfigError(f"{path} must hold keys and values, not a {type(content).__name__}.")
    package = PACKAGE.search(text)
    return content, package[1] if package else None


def read_stored_yaml(path: Path) -> dict[str, Any]:
    """A file that rlx wrote, or that a stranger says it did. The same limits hold."""
    try:
        if path.stat().st_size > MOST_BYTES:
            raise yaml.YAMLError(f"it is larger than {MOST_BYTES:,} bytes")
        content, depth = path.read_bytes(), 0
        if (plain := _read_plain(content)) is not None:
            return plain
        # Before composing, which recurses in C.
        for event in iter(yaml.CSafeLoader(content).get_event, None):
            depth += NESTING.get(type(event), 0)
            if depth > MOST_DEPTH:
                raise yaml.YAMLError(f"it nests deeper than {MOST_DEPTH} levels")
            if tag := getattr(event, "tag", None):
                raise yaml.YAMLError(f"it has the tag {tag}, where rlx writes plain values")
        loader = yaml.CSafeLoader(content)
        if not isinstance(root := loader.get_single_node(), yaml.MappingNode):
            raise yaml.YAMLError("it does not hold keys and values")
        _limit_size(root)
        stored: dict[str, Any] = loader.construct_document(root)
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise DataError(f"{path} cannot be read: {error}") from None
    return stored


def _read_plain(content: bytes) -> dict[str, Any] | None:
    """One mapping of small plain values, read several times as fast as PyYAML builds it.

    None for anything else, such as aliases or tags, which then takes the usual way.
    """
    nests: list[list[Any]] = [[]]  # the items so far of each open mapping or list
    for count, event in enumerate(iter(yaml.CSafeLoader(content).get_event, None)):
        kind = type(event)
        if count > MOST_VALUES or len(nests) > MOST_DEPTH:
            return None
        try:
            if getattr(event, "anchor", None) or getattr(event, "tag", None):
                return None
            if isinstance(event, yaml.ScalarEvent):
                nests[-1].append(_unquoted(event.value) if event.implicit[0] else event.value)
            elif NESTING.get(kind) == 1:
                nests.append([])
            elif kind in NESTING:
                items = nests.pop()
                pairs = zip(items[::2], items[1::2], strict=True)
                nests[-1].append(dict(pairs) if kind is yaml.MappingEndEvent else items)
        except (TypeError, yaml.YAMLError):  # a list as a key, or a merge
            return None
    return nests[0][0] if [type(each) for each in nests[0]] == [dict] else None


@lru_cache(maxsize=4096)
def _unquoted(text: str) -> Any:
    loader: Any = yaml.CSafeLoader("")
    tag = loader.resolve(yaml.ScalarNode, text, (True, False))
    return loader.construct_object(yaml.ScalarNode(tag, text))


def _limit_size(root: yaml.Node) -> None:
    """Counts an alias each time that it is used, as everything after this point will."""
    pending, count = [(root, 1)], 0
    while pending:
        node, depth = pending.pop()
        count += 1
        if count > MOST_VALUES or depth > MOST_DEPTH:
            limits = f"{MOST_VALUES:,} values or {MOST_DEPTH} levels"
            raise _problem(f"with its aliases it has more than {limits}", root.start_mark)
        if isinstance(node, yaml.MappingNode):
            pending += [(value, depth + 1) for _, value in node.value]
        elif isinstance(node, yaml.SequenceNode):
            pending += [(item, depth + 1) for item in node.value]


def _problem(text: str, mark: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=text, problem_mark=mark)
