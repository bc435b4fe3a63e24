"""Identifiers, comments, strings and lines of C++. Text from a model goes only through these."""

import json
import re
import textwrap
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager

from ...dialects.common.kernels import unused_name

WIDTH = 100
INDENT = "    "
_COMMA = re.compile(r", (?![\w:, ]*>[(>])")
"""One that is not in a list of template arguments."""
_MAX_IDENTIFIER_LENGTH = 40
_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await
    co_return co_yield compl concept const const_cast consteval constexpr constinit continue
    decltype default delete do double dynamic_cast else enum explicit export extern false float for
    friend goto if inline int long mutable namespace new noexcept not not_eq nullptr operator or
    or_eq private protected public register reinterpret_cast requires restrict return short signed
    sizeof static static_assert static_cast struct switch template this thread_local throw true try
    typedef typeid typename typeof union unsigned using virtual void volatile while xor xor_eq
"""
_PREDEFINED = """
    assert block_idx block_num errno half i386 linux math_errhandling offsetof stderr stdin stdout
    sub_block_idx sub_block_num unix
"""
_USED_BY_PRINTERS = (
    "args blocks counters events expected first inputs plan repeat scratch stream table weights"
)
_RESERVED = frozenset(f"{_KEYWORDS} {_PREDEFINED} {_USED_BY_PRINTERS}".split())
_SYSTEM_PREFIXES = ("sa_", "sched_", "si_", "sigev_", "st_")
"""POSIX has macros that start with these, and types that end in `_t`."""


def words_of(name: str) -> list[str]:
    return re.findall("[a-z0-9]+", name.lower())


def identifier(name: str, fallback: str = "value") -> str:
    """A lower-case identifier that resembles `name`. Functions, types and macros have capitals."""
    text = "_".join(words_of(name)) or fallback
    # The end of a long name says most about it.
    while len(text) > _MAX_IDENTIFIER_LENGTH:
        text = text.partition("_")[2] or text[:_MAX_IDENTIFIER_LENGTH]
    if text[0].isdigit():
        text = f"{fallback}_{text}"
    if text.startswith(_SYSTEM_PREFIXES):
        text = f"the_{text}"
    return f"{text}_value" if text in _RESERVED or text.endswith("_t") else text


def shared_name(names: Sequence[str]) -> str:
    """The words that all the names have, such as `layers_bias` of the biases of several layers."""
    others = [set(words_of(name)) for name in names[1:]]
    return "_".join(word for word in words_of(names[0]) if all(word in x for x in others))


def comment(text: str, names: Iterable[str] = ()) -> list[str]:
    """Our own `text`, then the user's `names`.

    Each name is quoted and in ASCII. So it has no line break, and no line ends in a backslash.
    """
    lines = textwrap.wrap(text, WIDTH - len("// "))
    for name in map(json.dumps, names):
        if lines and len(lines[-1]) + len(name) < WIDTH - 2 * len(INDENT):
            lines[-1] += f" {name}"
        else:
            lines.append(name)
    return [f"// {line}" for line in lines]


def string_literal(text: str) -> str:
    """An octal escape has at most three digits, so it cannot swallow the next character."""
    characters = map(chr, text.encode(errors="replace"))
    is_plain = re.compile(r"[A-Za-z0-9 _.,:;'()\[\]<=>+*/-]").fullmatch
    return '"' + "".join(x if is_plain(x) else f"\\{ord(x):03o}" for x in characters) + '"'


def call(function: str, *arguments: object) -> str:
    return f"{function}({', '.join(map(str, arguments))})"


def indented(lines: Iterable[str]) -> list[str]:
    return [INDENT + line if line else line for line in lines]


def block(head: str, body: Iterable[str], end: str = "}") -> list[str]:
    return [f"{head} {{", *indented(body), end]


def joined(lines: Iterable[str]) -> str:
    return "".join(f"{piece}\n" for line in lines for piece in _wrapped(line))


def _wrapped(line: str) -> Iterator[str]:
    """Break a long line of code after commas, at the outermost ones that make it fit."""
    if '"' in line or line.lstrip().startswith("//"):
        yield line
        return
    margin = line[: len(line) - len(line.lstrip())] + INDENT
    depth = 0
    while len(line) > WIDTH:
        commas = [match.end() for match in _COMMA.finditer(line) if match.end() <= WIDTH + 1]
        if not commas:
            break
        depths = {at: depth + line.count("(", 0, at) - line.count(")", 0, at) for at in commas}
        end = max(commas, key=lambda at: (-depths[at], at))
        depth = depths[end]
        yield line[: end - 1]
        line = margin + line[end:]
    yield line


class Names:
    """Hands out identifiers that hide no other. A scope's names are free again after it."""

    def __init__(self) -> None:
        self._visible: set[str] = set()
        self._lasting: set[str] = set()
        self._ever: set[str] = set()

    def new(self, stem: str) -> str:
        name = unused_name(stem, self._visible | self._lasting)
        self._visible.add(name)
        self._ever.add(name)
        return name

    def new_everywhere(self, stem: str) -> str:
        """For a declaration that is put before code that has been printed already."""
        name = unused_name(stem, self._ever)
        self._lasting.add(name)
        self._ever.add(name)
        return name

    @contextmanager
    def scope(self) -> Generator[None]:
        outer = set(self._visible)
        yield
        self._visible = outer
