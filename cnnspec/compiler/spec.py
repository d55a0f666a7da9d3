"""A spec's statements with those of the files that it uses, and the options that it is checked under."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple, TypeAlias

from cnnspec.errors import UsageError
from cnnspec.language.diagnostics import Diagnostic, Fix, Mistake
from cnnspec.language.limits import MAX_CHARACTERS, MAX_FILES
from cnnspec.language.literals import read_atom, write_value
from cnnspec.language.parser import parse_source
from cnnspec.language.source import Source, Span, UnreadableSpecError, read_source
from cnnspec.language.syntax import Argument, Constant, Option, ParsedFile, Statement
from cnnspec.layers.shaping import MAX_RANK
from cnnspec.layers.values import COUNT, SIZE
from cnnspec.shapes import Shape
from cnnspec.text import printable, quoted

StrPath: TypeAlias = str | PathLike[str]
ShapeLike: TypeAlias = str | int | Sequence[int]


class Spec(NamedTuple):
    """Everything read from text and files. Checking it again reads nothing."""

    main: ParsedFile
    folder: Path | None
    confined: bool
    statements: tuple[Statement, ...]
    """The top level, with each `use` replaced by its file's statements."""
    used: Mapping[Span, ParsedFile | None]
    """For each `use` statement, its file; None if an earlier one brought it in."""
    diagnostics: tuple[Diagnostic, ...]
    complete: bool
    """False if a `use` failed, in which case its file may define any unknown name."""

    def folder_of(self, span: Span) -> Path | None:
        """What a path in that statement is relative to."""
        return self.folder if span.source is self.main.source else Path(span.source.name).parent

    def with_source(self, source: Source) -> "Spec":
        return read_spec(source, self.folder, confined=self.confined)


class Options(NamedTuple):
    input: Shape | None = None
    classes: int | None = None
    set: Mapping[str, Argument] = {}
    tune: int | None = None
    """The stages that train of a backbone that does not say; all, unless given."""


def open_source(path: StrPath) -> Source:
    try:
        with Path(path).open("rb") as stream:
            return read_source(stream, str(path))
    except OSError as error:
        raise UnreadableSpecError(f"cannot read {printable(str(path))}: {error.strerror}") from None


def read_spec(source: Source, folder: StrPath | None = None, *, confined: bool = True) -> Spec:
    """Parses a spec and the files that it uses: none without `folder` and, if `confined`, none outside it."""
    base = None if folder is None else Path(folder)
    reader = _Reader(base.resolve() if base and confined else None)
    main = parse_source(source)
    own = () if base is None else ((base / Path(source.name).name).resolve(),)
    statements = tuple(reader.flatten(main, base, own))
    return Spec(main, base, confined, statements, reader.used, tuple(reader.diagnostics), reader.complete)


def read_options(
    input: ShapeLike | None = None, classes: int | None = None, set: Mapping[str, object] | None = None
) -> Options:
    if classes is not None and (isinstance(classes, bool) or not COUNT.convert(_plain(classes))):
        raise UsageError(f"classes must be {COUNT.description}, not {classes!r}")
    overrides = {name: _read_override(name, value) for name, value in (set or {}).items()}
    return Options(None if input is None else _read_shape(input), classes and int(classes), overrides)


def _plain(value: object) -> object:
    """NumPy's numbers and arrays, and any other kind of integer, as Python's."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return value.__index__() if hasattr(value, "__index__") else value


def _read_shape(given: ShapeLike) -> Shape:
    sides = _plain(given)
    if isinstance(sides, str):
        text = "x".join(part.strip() for part in sides.strip("()[] ").rstrip(",").split(","))
        sides = getattr(read_atom(text, Span(Source(text), 0, 0)), "value", None)
    elif isinstance(sides, Sequence):
        sides = tuple(map(_plain, sides))
    shape: Shape | None = SIZE.convert(sides)
    if shape is None or len(shape) > MAX_RANK:
        raise UsageError(f"the input must be a shape such as 32x32x3, 200x4 or 784, not {given!r}")
    return shape


def _read_override(name: str, value: object) -> Argument:
    text = value.strip() if isinstance(value, str) else write_value(value)
    parsed = parse_source(Source(f"let {name}={text}", "--set"))
    arguments = [argument for statement in parsed.statements for argument in statement.arguments]
    if parsed.diagnostics or len(parsed.statements) != 1 or [type(a) for a in arguments] != [Option]:
        raise UsageError(f"cannot set {name} to {quoted(text)}: give one value, such as 64, 3x3 or relu")
    return arguments[0]


class _Reader:
    """Follows `use` statements. `chain` is the files that lead to the current one, to detect a cycle."""

    def __init__(self, root: Path | None) -> None:
        self.root = root
        self.used: dict[Span, ParsedFile | None] = {}
        self.seen: set[Path] = set()
        self.diagnostics: list[Diagnostic] = []
        self.characters = 0
        self.complete = True

    def flatten(self, file: ParsedFile, folder: Path | None, chain: tuple[Path, ...]) -> list[Statement]:
        self.diagnostics += file.diagnostics
        self.characters += len(file.source.text)
        self.complete &= file.intact
        statements: list[Statement] = []
        for statement in file.statements:
            if statement.keyword != "use":
                statements.append(statement)
                continue
            try:
                statements += self._use(statement, folder, chain)
            except Mistake as error:
                self.diagnostics.append(error.diagnostic(statement.header))
                self.complete = False
        return statements

    def _use(self, statement: Statement, folder: Path | None, chain: tuple[Path, ...]) -> list[Statement]:
        name, span = _file_name(statement)
        if folder is None:
            help = "pass `folder=` with the text, or load the spec from its file"
            message = "`use` reads no files here, since the spec has no folder"
            raise Mistake("use-failed", message, span, help=help)
        path = folder / name
        try:
            real = path.resolve()
            if self.root and not real.is_relative_to(self.root):
                message = f"{quoted(name)} is outside the folder that was given"
                help = "move it there, or load the spec from its file"
                raise Mistake("use-failed", message, span, help=help)
            if real in chain:
                circle = " → ".join(link.name for link in (*chain[chain.index(real) :], real))
                help = "move what both need into a file of its own"
                raise Mistake("circular-use", f"the files use each other: {circle}", span, help=help)
            if real in self.seen:
                self.used[statement.span] = None
                return []
            if not real.is_file():
                help = "a path is relative to the file that names it"
                raise Mistake("use-failed", f"there is no file {path}", span, help=help)
            source = open_source(path)
        except (OSError, RuntimeError, ValueError, UnreadableSpecError) as error:
            raise Mistake("use-failed", str(error), span, help="name a spec file that can be read") from None
        self.seen.add(real)
        if len(self.seen) > MAX_FILES or self.characters + len(source.text) > MAX_CHARACTERS:
            message = f"a spec and what it uses may have {MAX_FILES} files and {MAX_CHARACTERS:,} characters"
            raise Mistake("too-large", message, span, help="use fewer or smaller files")
        file = self.used[statement.span] = parse_source(source)
        return self.flatten(file, path.parent, (*chain, real))


def _file_name(statement: Statement) -> tuple[str, Span]:
    help = 'write `use "blocks.cnn"`'
    if len(statement.arguments) != 1 or statement.body is not None:
        raise Mistake("syntax", "`use` takes one file name", help=help)
    (argument,) = statement.arguments
    if not (isinstance(argument, Constant) and isinstance(argument.value, str)):
        fix = Fix.replace(argument.span, f'"{argument.span.text}"', certain=True)
        raise Mistake("syntax", "a file name goes in quotes", argument.span, help=help, fixes=[fix])
    return argument.value, argument.span


def names_a_file(text: str) -> bool:
    return text.lower().endswith(".cnn") and "\n" not in text and "#" not in text
