"""Keeping a CPU program in the thread that calls it.

XLA runs a computation's kernels in turn only if there are at most eight, or all their buffers are
tiny. Otherwise it hands some to other threads, and the last to finish carries the program on. That
costs ten times a simple Python step, and no option prevents it. So once a program is scheduled,
its kernels are grouped, in their order, into nested calls of eight. Neighbors that call no
library become one kernel first. Nothing else changes.
"""

import itertools
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

from jsarsa._xla.one_kernel import ON_REQUEST

MARK = "jsarsa_one_thread"
"""A `jax.named_scope` of this name, anywhere in a program, asks for it."""
MOST_KERNELS = 8
MOST_BYTES = 2**24
"""A larger program is mostly constants, which take long to write as text."""

_NO_KERNEL = ("parameter", "constant", "tuple", "get-tuple-element", "bitcast")
_AS_ONE_KERNEL = ', frontend_attributes={xla_cpu_small_call="true"}'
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

    @property
    def can_be_joined(self) -> bool:
        own_code = self.opcode in ("fusion", "copy") and "kind=kCustom" not in self.rest
        return own_code or self.opcode in _NO_KERNEL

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
        calls = _Calls(body, root, f"%group.{index}")
        body = calls.in_groups(calls.joined(calls.steps) if ON_REQUEST else calls.steps)
        blocks[index] = "\n\n".join([*calls.texts, _computation(head, calls.inputs + body, root)])
    return "\n\n".join(blocks)


def _computation(head: str, body: list[_Instruction], root: str) -> str:
    return "\n".join([head, *(f"  {'ROOT ' * (one.name == root)}{one}" for one in body), "}"])


def _kernels(steps: list[_Instruction]) -> list[int]:
    return [place for place, one in enumerate(steps) if one.opcode not in _NO_KERNEL]


class _Calls:
    """Puts calls in the place of a computation's `steps`, and keeps the `texts` that they call."""

    def __init__(self, body: list[_Instruction], root: str, prefix: str) -> None:
        self.inputs = [one for one in body if one.opcode in ("parameter", "constant")]
        self.steps = [one for one in body if one.opcode not in ("parameter", "constant")]
        self.shapes = {one.name: one.shape for one in body}
        self.root, self.prefix = root, prefix
        self.texts: list[str] = []

    def joined(self, steps: list[_Instruction]) -> list[_Instruction]:
        result, end = [], 0
        for plain, neighbors in itertools.groupby(steps, lambda one: one.can_be_joined):
            group = list(neighbors)
            end += len(group)
            several = plain and len(_kernels(group)) > 1
            result += self._called(group, steps[end:], _AS_ONE_KERNEL) if several else group
        return result

    def in_groups(self, steps: list[_Instruction]) -> list[_Instruction]:
        done: list[_Instruction] = []
        while len(_kernels(done + steps)) > MOST_KERNELS:
            if len(kernels := _kernels(steps)) < 2:
                return self.in_groups(done + steps)
            end = kernels[:MOST_KERNELS][-1] + 1
            done, steps = done + self._called(steps[:end], steps[end:]), steps[end:]
        return done + steps

    def _called(
        self, group: list[_Instruction], later: list[_Instruction], attributes: str = ""
    ) -> list[_Instruction]:
        """Return a call of `group`, and those of its results that the `later` steps need."""
        shapes, name = self.shapes, f"{self.prefix}.{len(self.texts)}"
        made = {one.name for one in group}
        needed = {self.root}.union(*(one.operands for one in later))
        given = list(dict.fromkeys(x for one in group for x in one.operands if x not in made))
        kept = [one.name for one in group if one.name in needed]
        call = f"{name}.call"
        shapes[call] = f"({', '.join(shapes[x] for x in kept)})"
        inner = [
            *(_Instruction(x, shapes[x], "parameter", f"{i})") for i, x in enumerate(given)),
            *group,
            _Instruction(f"{name}.result", shapes[call], "tuple", f"{', '.join(kept)})"),
        ]
        self.texts.append(_computation(f"{name} {{", inner, inner[-1].name))
        rest = f"{', '.join(given)}), to_apply={name}{attributes}"
        return [_Instruction(call, shapes[call], "call", rest)] + [
            _Instruction(x, shapes[x], "get-tuple-element", f"{call}), index={i}")
            for i, x in enumerate(kept)
        ]
