"""Gives expressions their values, by the names of one frame and the classes of its process."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import takewhile

from mixbt.api.index_sums import total
from mixbt.api.paths import Path, Step, Sum, parse, path_at
from mixbt.languages import navigation
from mixbt.languages.dotnet import generics
from mixbt.languages.statics import static_field
from mixbt.model.capabilities import Heap, Statics, ThreadStatics
from mixbt.model.errors import TargetError
from mixbt.model.frames import ManagedFrame
from mixbt.model.log import dropping
from mixbt.model.runtime import Runtime
from mixbt.model.values import BEING_MOVED, NULL, EmptyNullable, Literal, Meaning, Object, Unavailable, Value
from mixbt.render.values import read_variables

_IMPORTED = ("java.lang.", "System.")
_ROOT_CLASSES = ("java.lang.Object", "System.Object", "System.ValueType")
_MAX_BASES = 64
_LISTED_CLASSES = 5
_KEYWORDS: dict[str, navigation.Key] = {"true": True, "false": False, "null": NULL}


def object_at(runtimes: Sequence[Runtime], address: int) -> Value:
    """The managed object at an address, or TargetError."""
    for runtime in runtimes:
        with dropping(TargetError):
            value = runtime.value_at(address) if isinstance(runtime, Heap) else None
            if value == BEING_MOVED or not (value is None or isinstance(value, Unavailable)):
                return value
    raise TargetError(f"no managed object can be read at {address:#x}")


def require_known(value: Value, name: str) -> Value:
    """The value, or a TargetError that says why it is not known."""
    if value is None or isinstance(value, Unavailable):
        raise TargetError(f"`{name}` is not known: {value.reason if value else 'optimized out'}")
    return value


class Scope:
    """The names that an expression can begin with. It lasts one stop.

    They are, in this order: the frame's variables, the fields of `this`, the frame's namespaces, the statics
    of the frame's class, and the names of classes.
    """

    def __init__(self, runtimes: Sequence[Runtime], frame: ManagedFrame | None = None) -> None:
        self._runtimes = runtimes
        self._frame = frame
        self._class_problem: TargetError | None = None
        self.is_script = frame is not None and frame.is_script

    @cached_property
    def variables(self) -> dict[str, Value]:
        frame = self._frame
        return (
            dict([*read_variables(frame.arguments), *read_variables(frame.local_variables)]) if frame else {}
        )

    def evaluate(self, text: str) -> Value:
        """The value of an expression. TargetError says what is wrong, and lists the names that there are."""
        return self.variables[text] if text in self.variables else self.follow(parse(text))

    def follow(self, path: Path) -> Value:
        value, steps = self._start(path)
        reached = path.text[: len(path.text) - sum(len(step.text) for step in steps)]
        for step in steps:
            require_known(value, reached)
            asks_nullable = isinstance(value, EmptyNullable) and step.key == "HasValue"
            if isinstance(value, Literal) and value.meaning == Meaning.NULL and not asks_nullable:
                raise TargetError(f"`{reached}` is {value.text}")
            if step.is_field:
                value = navigation.field(value, str(step.key))
            elif step.is_getter:
                value = navigation.got(value, self._key(step))
            elif isinstance(step.key, Sum) and step.key.is_from_end:
                value = navigation.from_end(value, total(step.key, self._integer))
            else:
                value = navigation.element(value, self._key(step))
            reached += step.text
        return value

    def knows(self, path: Path) -> bool:
        """Whether the path begins with something managed, and so is not the debugger's to evaluate."""
        if isinstance(path.root, int):
            return bool(path.steps) or "@" in path.text
        if path.root in self.variables or self._holder_of(path.root):
            return True
        return bool(path.steps) and self.begins_with_class(path)

    def begins_with_class(self, path: Path) -> bool:
        return self._class_in(path) is not None

    def completions(self, text: str) -> list[str]:
        """The names that the last, unfinished one of an expression could become."""
        before, dot, begun = text.rpartition(".")
        names: list[str] = []
        if dot:
            with dropping(TargetError):
                names += navigation.field_names(self.evaluate(before))
        else:
            names += self.variables
            for holder in self._holders():
                with dropping(TargetError):
                    names += holder.field_names()
        for prefix in self._prefixes if text else ():
            start = prefix + before + dot
            names += (
                name[len(start) :].partition(".")[0] for name in self._classes if name.startswith(start)
            )
        return sorted(
            {name for name in names if name.startswith(begun) and "`" not in name and path_at(name, 0)}
        )

    def _key(self, step: Step) -> navigation.Key:
        if isinstance(step.key, str) and step.text.rstrip("])").rstrip().endswith("'"):
            return navigation.Letter(step.key)
        if isinstance(step.key, Sum):
            if step.key.is_from_end:
                raise TargetError(f"`{step.key.text}` can only stand between square brackets")
            return total(step.key, self._integer)
        if not isinstance(step.key, Path):
            return step.key
        if step.key.text in _KEYWORDS and step.key.text not in self.variables:
            return _KEYWORDS[step.key.text]
        return self._key_at(step.key)

    def _key_at(self, path: Path) -> navigation.Key:
        key = navigation.key_of(require_known(self.follow(path), path.text))
        if key is None:
            raise TargetError(f"`{path.text}` cannot be an index or a key")
        return key

    def _integer(self, path: Path) -> int:
        key = self._key_at(path)
        if isinstance(key, bool) or not isinstance(key, int):
            raise TargetError(f"`{path.text}` is no integer, so an index cannot be worked out from it")
        return int(key)

    def _start(self, path: Path) -> tuple[Value, Sequence[Step]]:
        """The value with which a path begins, and the steps that are left."""
        root, steps = path.root, path.steps
        if isinstance(root, int):
            return object_at(self._runtimes, root), steps
        if root in self.variables:
            return self.variables[root], steps
        if holder := self._holder_of(root):
            return self._own_field(holder, root), steps
        found = self._class_in(path)
        if found is None:
            raise self.unknown(path)
        name, rest = found
        statics = self._statics_of(name)
        if rest and rest[0].is_field:
            field = str(rest[0].key)
            declarers = (each for each in self._with_bases(statics) if field in each.field_names())
            return static_field(next(declarers, statics), field), rest[1:]
        return statics, rest

    def _own_field(self, holder: Object, name: str) -> Value:
        """The field that a bare name means in the frame's source, where a subclass's does not hide it."""
        members = holder.members() if holder.members else ()
        namesakes = [member for member in members if member.name == name and member.owner]
        kind = holder.type if len(namesakes) > 1 else None
        for _ in range(_MAX_BASES):
            if kind is None:
                break
            if _key_of(kind.name) + "." == self._prefixes[0]:
                known = [member for member in namesakes if kind.is_a(member.owner)]
                return (known or namesakes)[-1].read()
            kind = kind.base
        return holder.field(name)

    def _with_bases(self, statics: Object) -> Iterator[Object]:
        """The statics of a class, and then those of each of its bases."""
        for _ in range(_MAX_BASES):
            yield statics
            base = statics.type.base
            if base is None or _key_of(base.name) not in self._classes or base.name in _ROOT_CLASSES:
                break
            statics = self._statics_of(base.name)

    def unknown(self, path: Path) -> TargetError:
        """The error for a path that begins with no known name."""
        names = _dotted(path)
        causes = []
        if self._frame is not None:
            causes.append(f"no variable named `{path.root}` is known in this frame")
        if self._class_problem is not None:
            causes.append(str(self._class_problem))
        elif len(names) > 1 and self._classes:
            causes.append(self.missing_class(path))
        cause = ", and ".join(causes) or f"`{path.root}` is no loaded class, and no managed frame is selected"
        return TargetError(
            f"{cause}; the frame has {', '.join(self.variables) or 'none'}" if self._frame else cause
        )

    def missing_class(self, path: Path) -> str:
        """Says that a path begins with no loaded class, and names those that it may be short for."""
        names = _dotted(path)
        for count in range(len(names), 0, -1):
            ending = "." + _key_of(generics.runtime_name(names[:count]))
            if longer := sorted(name for name in self._classes if name.endswith(ending)):
                listed = ", ".join(map(generics.without_arity, longer[:_LISTED_CLASSES]))
                return f"no class has the full name {'.'.join(names[:count])}, but there is {listed}"
        # The last name is taken for a field, unless all before it are spelled as Java's packages are.
        is_class = len(names) > 2 and all(map(str.islower, names[:-1])) and not names[-1].islower()
        return f"the class {'.'.join(names if is_class else names[:-1]) or path.root} is not loaded"

    def _holder_of(self, name: str) -> Object | None:
        for holder in self._holders():
            with dropping(TargetError):
                if name in holder.field_names():
                    return holder
        return None

    def _holders(self) -> Iterator[Object]:
        """The objects whose fields a bare name may mean: `this`, the frame's namespaces, and the statics of
        the frame's class and of those around it.
        """
        if isinstance(this := self.variables.get("this"), Object):
            yield this
        with dropping(TargetError):
            yield from self._frame.namespaces() if self._frame else ()
        for prefix in self._prefixes:
            if prefix[:-1] in self._classes and prefix not in _IMPORTED:
                with dropping(TargetError):
                    name = generics.joined(prefix[:-1], self._function[1])
                    yield from self._with_bases(self._statics_of(name))

    def _class_in(self, path: Path) -> tuple[str, Sequence[Step]] | None:
        """The loaded class that the most names at the start of a path spell, and the steps after them."""
        names = _dotted(path)
        for count in range(len(names), 0, -1):
            for prefix in self._prefixes:
                if _key_of(name := prefix + generics.runtime_name(names[:count])) in self._classes:
                    return name, path.steps[count - 1 :]
        return None

    def _statics_of(self, name: str) -> Object:
        runtime, definition = self._classes[_key_of(name)]
        own_name = generics.joined(definition, generics.split(name)[1])
        if isinstance(runtime, ThreadStatics) and self._frame and self._frame.sp:
            return runtime.statics_seen_from(own_name, self._frame.sp)
        return runtime.statics_of(own_name)

    @cached_property
    def _function(self) -> tuple[str, list[str]]:
        """The frame's function, up to the arguments of its generic class or method, and those."""
        return generics.split(self._frame.site.function if self._frame else "")

    @cached_property
    def _prefixes(self) -> list[str]:
        """What may be left out before a class's name: the frame's class or package, nothing, or an import."""
        name, arguments = self._function
        owners = re.split(r"[.$]", name)
        if not (arguments and "`" in name):
            # The last name is the method's.
            owners.pop()
        return [*(".".join(owners[:count]) + "." for count in range(len(owners), 0, -1)), "", *_IMPORTED]

    @cached_property
    def _classes(self) -> dict[str, tuple[Statics, str]]:
        """Each loaded class's runtime and own name, by its name with a dot before that of a nested class."""
        found: dict[str, tuple[Statics, str]] = {}
        for runtime in self._runtimes:
            try:
                if isinstance(runtime, Statics):
                    found |= {name.replace("$", "."): (runtime, name) for name in runtime.type_names()}
            except TargetError as error:
                self._class_problem = error
        # A generic class may also be named without its arguments, if no other has that name.
        namesakes = Counter(generics.without_arity(name) for name in found if "`" in name)
        for name in [name for name in found if "`" in name]:
            short = generics.without_arity(name)
            if namesakes[short] == 1:
                found.setdefault(short, found[name])
        return found


def _key_of(class_name: str) -> str:
    """The name by which `Scope` knows a class: with no generic arguments, and a dot before a nested class."""
    return class_name.partition("[")[0].replace("$", ".")


def _dotted(path: Path) -> list[str]:
    """The names at the start of a path."""
    return [str(path.root), *(str(step.key) for step in takewhile(lambda step: step.is_field, path.steps))]
