"""Keeping a CPU program in the thread that calls it.

XLA runs a computation's kernels in turn only if there are at most eight, or all their buffers are
tiny. Otherwise it hands some to other threads, and the last to finish carries the program on. That
costs ten times a simple Python step, and no option prevents it. So once a program is scheduled,
its kernels are grouped, in their order, into nested calls of eight. Nothing else changes.
"""

import itertools
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

MARK = "jsarsa_one_thread"
"""A `jax.named_scope` of this name, anywhere in a program, asks for it."""
MOST_KERNELS = 8
MOST_BYTES = 2**24
"""A larger program is mostly constants, which take long to write as text."""

_NO_KERNEL = ("parameter", "constant", "tuple", "get-tuple-element", "bitcast")
_INSTRUCTION = re.compile(r"\s+(ROOT )?(%\S+) = (\(.*?\)|\S+) ([\w-]+)\((.*)")
_NAME = re.compile(r"%[\w.-]+")
_hooks = itertools.count()


class _Instruction(NamedTuple):
    name: str
    shape: str
    opcode: str
    rest: str

    @property
    def operands(self) -> list[str]:
        return _NAME.findall(self.rest.partition(")")[0])

    def __str__(self) -> str:
        return f"{self.name} = {self.shape} {self.opcode}({self.rest}"


@contextmanager
def grouping_kernels() -> Iterator[None]:
    """Treat the marked programs that are compiled meanwhile. A failure costs speed only."""
    with ExitStack() as stack:
        with suppress(ImportError, AttributeError, NotImplementedError):
            from jax.extend import xla

            hook: Any = {"stage": xla.PipelineStage.POST_SCHEDULER, "platforms": "cpu"}
            hook["name"] = f"{MARK}_{next(_hooks)}"
            xla.register_hlo_module_transformation(_rewritten, **hook)
            stack.callback(xla.clear_hlo_module_transformation, **hook)
        yield


def _rewritten(serialized: bytes) -> bytes | None:
    if len(serialized) <= MOST_BYTES and MARK.encode() in serialized:
        with suppress(Exception):
            from jaxlib import _hlo  # type: ignore[attr-defined, unused-ignore]

            module = _hlo.HloModule.from_serialized_hlo_module_proto(serialized)
            options = _hlo.HloPrintOptions()
            options.print_large_constants = True
            # Whatever the text left out would be read back as zeros.
            if "{...}" not in (text := module.to_string(options)):
                return _hlo.hlo_module_from_text(grouped(text)).as_serialized_hlo_module_proto()
    return None


def grouped(module: str) -> str:
    """Rewrite the text of a scheduled module, in which a computation follows those it calls."""
    blocks, wanted = module.split("\n\n"), set()
    for index in reversed(range(len(blocks))):
        head, *lines = blocks[index].strip().splitlines() or [""]
        if not (head.startswith("ENTRY") or head.partition(" ")[0] in wanted):
            continue
        found: list[Any] = [_INSTRUCTION.fullmatch(line) for line in lines[:-1]]
        root = next(match[2] for match in found if match[1])
        # The schedule already keeps the order that these ask for.
        rests = (re.sub(r", control-predecessors={.*?}", "", match[5]) for match in found)
        body = [_Instruction(x[2], x[3], x[4], rest) for x, rest in zip(found, rests, strict=True)]
        for one in body:
            if one.opcode in ("while", "call", "conditional") and "small_call" not in one.rest:
                wanted.update(_NAME.findall(one.rest))
        groups: list[str] = []
        while sum(one.opcode not in _NO_KERNEL for one in body) > MOST_KERNELS:
            body = _in_groups(body, root, f"%group.{index}", groups)
        blocks[index] = "\n\n".join([*groups, _computation(head, body, root)])
    return "\n\n".join(blocks)


def _computation(head: str, body: list[_Instruction], root: str) -> str:
    return "\n".join([head, *(f"  {'ROOT ' * (one.name == root)}{one}" for one in body), "}"])


def _in_groups(
    body: list[_Instruction], root: str, prefix: str, groups: list[str]
) -> list[_Instruction]:
    """Return `body` with a call in place of each group, whose text is added to `groups`."""
    shapes = {one.name: one.shape for one in body}
    result = [one for one in body if one.opcode in ("parameter", "constant")]
    left = [one for one in body if one.opcode not in ("parameter", "constant")]
    while sum(one.opcode not in _NO_KERNEL for one in result + left) > MOST_KERNELS:
        kernels = [i for i, one in enumerate(left) if one.opcode not in _NO_KERNEL]
        if len(kernels) < 2:
            break
        end = kernels[:MOST_KERNELS][-1] + 1
        group, left, name = left[:end], left[end:], f"{prefix}.{len(groups)}"
        made, needed = {one.name for one in group}, {root}.union(*(one.operands for one in left))
        given = list(dict.fromkeys(x for one in group for x in one.operands if x not in made))
        kept = [one.name for one in group if one.name in needed]
        shape = f"({', '.join(shapes[x] for x in kept)})"
        inner = [
            *(_Instruction(x, shapes[x], "parameter", f"{i})") for i, x in enumerate(given)),
            *group,
            _Instruction(f"{name}.result", shape, "tuple", f"{', '.join(kept)})"),
        ]
        groups.append(_computation(f"{name} {{", inner, inner[-1].name))
        call = f"{name}.call"
        result.append(_Instruction(call, shape, "call", f"{', '.join(given)}), to_apply={name}"))
        for i, x in enumerate(kept):
            result.append(_Instruction(x, shapes[x], "get-tuple-element", f"{call}), index={i}"))
    return result + left
