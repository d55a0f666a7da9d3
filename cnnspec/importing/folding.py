"""Shortens a spec: repeated statements become `repeat`, similar ones a `block`, and long values a `let`."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import count

from cnnspec.importing.statements import Line, Word, plain

_LONGEST_PATTERN = 24
_FEWEST_BLOCK_LINES = 3
_MOST_PARAMETERS = 6
_LONG_VALUE = 24
# The fields in which the calls of one block may differ.
_VARYING = ("filters", "units", "kernel", "rate", "stride")
_CONVOLUTIONS = ("conv", "sepconv", "dwconv", "tconv")
_WRAPPERS = ("repeat", "frozen")


def folded(lines: Sequence[Line]) -> list[list[Line]]:
    """The spec's paragraphs: constants, each block, then the network."""
    constants, lines = _with_constants(lines)
    blocks, lines = _with_blocks(_with_repeats(lines))
    return [paragraph for paragraph in (constants, *([block] for block in blocks), lines) if paragraph]


def _length(lines: Sequence[Line]) -> int:
    return sum(1 for line in lines for _ in line.walk())


def _with_repeats(lines: Sequence[Line]) -> list[Line]:
    lines = [line._replace(body=tuple(_with_repeats(line.body))) if line.body else line for line in lines]
    if lines and lines[0].head == "branch":
        return lines
    result, start = [], 0
    while start < len(lines):
        # The most lines saved, and then the shortest pattern.
        saved, size, times = max(_runs(lines, start), key=lambda run: run[0], default=(0, 1, 1))
        pattern = lines[start : start + size]
        result += [plain("repeat", str(times), body=_with_repeats(pattern))] if saved else pattern
        start += size * times
    return result


def _runs(lines: list[Line], start: int) -> Iterator[tuple[int, int, int]]:
    """For each pattern that repeats from `start`: the lines saved, its length and its count."""
    for size in range(1, min(_LONGEST_PATTERN, (len(lines) - start) // 2) + 1):
        pattern, times = lines[start : start + size], 1
        while lines[start + size * times : start + size * (times + 1)] == pattern:
            times += 1
        if times > 1:
            yield size * (times - 1), size, times


def _with_constants(lines: Sequence[Line]) -> tuple[list[Line], list[Line]]:
    uses = Counter(word for line in lines for inner in line.walk() for word in inner.words if word.keyed)
    names: dict[Word, str] = {}
    numbers: Counter[str] = Counter()
    for word, times in uses.items():
        if times > 1 and len(word.text) >= _LONG_VALUE:
            names[word] = _numbered(word.field, numbers)

    def with_names(line: Line) -> Line:
        words = tuple(word._replace(text=names.get(word, word.text)) for word in line.words)
        return Line(line.head, words, line.body and tuple(map(with_names, line.body)))

    return [plain("let", name, "=", word.text) for word, name in names.items()], list(map(with_names, lines))


def _numbered(name: str, numbers: Counter[str]) -> str:
    numbers[name] += 1
    return name if numbers[name] == 1 else f"{name}{numbers[name]}"


def _slots(line: Line) -> dict[str, str]:
    """The line's values that can become parameters of a block, by field."""
    slots = {word.field: word.text for word in line.words if word.field in _VARYING}
    return slots | {"stride": slots.get("stride", "1")} if line.head in _CONVOLUTIONS else slots


def _outline(line: Line) -> Line:
    """The statement without the values in which the calls of a block may differ."""
    words = tuple(word for word in line.words if word.field not in _slots(line))
    body = line.body and tuple(map(_outline, line.body))
    return Line(line.head, words + tuple(map(Word, _slots(line))), body)


def _units(lines: Sequence[Line]) -> Iterator[Line]:
    """The statements that are long enough to become a block."""
    for line in lines:
        if line.head in _WRAPPERS:
            yield from _units(line.body or ())
        elif _length(line.body or ()) >= _FEWEST_BLOCK_LINES - 1:
            yield line


def _with_blocks(lines: Sequence[Line]) -> tuple[list[Line], list[Line]]:
    families: dict[Line, list[Line]] = defaultdict(list)
    for unit in _units(lines):
        families[_outline(unit)].append(unit)
    blocks: list[Line] = []
    calls: dict[Line, Line] = {}
    numbers: Counter[str] = Counter()
    for units in families.values():
        template = _Template(units)
        if len(units) > 1 and len(template.parameters) <= _MOST_PARAMETERS:
            name = _numbered("unit" if units[0].head in ("residual", "add") else "module", numbers)
            blocks.append(template.block(name))
            calls |= {unit: template.call(name, index) for index, unit in enumerate(units)}

    def called(line: Line) -> Line:
        if line.head in _WRAPPERS:
            return line._replace(body=tuple(map(called, line.body or ())))
        return calls.get(line, line)

    return blocks, list(map(called, lines))


class _Template:
    """Similar statements as one block, with a parameter for each way in which they differ."""

    def __init__(self, units: list[Line]) -> None:
        self.first = units[0]
        self.parameters: dict[tuple[str, ...], str] = {}
        """Each parameter's name, by the values that the calls give it."""
        self.texts: dict[tuple[int, str], str] = {}
        columns = {
            (place, field): tuple(_slots(line)[field] for line in lines)
            for place, lines in enumerate(zip(*(unit.walk() for unit in units), strict=True))
            for field in _slots(lines[0])
        }
        numbers: Counter[str] = Counter()
        fields: dict[tuple[str, ...], str] = {}
        # The smallest come first, so that the others can be their multiples.
        for (place, field), column in sorted(columns.items(), key=lambda item: (len(item[1][0]), item[1][0])):
            if len(set(column)) > 1:
                alike = {values: name for values, name in self.parameters.items() if fields[values] == field}
                if not (text := self.parameters.get(column) or _multiple(column, alike)):
                    text = self.parameters[column] = _numbered(field, numbers)
                    fields[column] = field
                self.texts[place, field] = text

    def _is_optional(self, values: tuple[str, ...]) -> bool:
        return self.parameters[values].startswith("stride") and "1" in values

    def _ordered(self) -> list[tuple[tuple[str, ...], str]]:
        return sorted(self.parameters.items(), key=lambda item: (self._is_optional(item[0]), item[1]))

    def block(self, name: str) -> Line:
        places = count()

        def general(line: Line) -> Line:
            place = next(places)
            words = [w._replace(text=self.texts.get((place, w.field), w.text)) for w in line.words]
            if (place, "stride") in self.texts and all(word.field != "stride" for word in words):
                at = words.index(Word("as")) if Word("as") in words else len(words)
                words.insert(at, Word(self.texts[place, "stride"], "stride", keyed=True))
            return Line(line.head, tuple(words), line.body and tuple(map(general, line.body)))

        written = ", ".join(text + "=1" * self._is_optional(values) for values, text in self._ordered())
        return plain("block", f"{name}({written})" if written else name, body=[general(self.first)])

    def call(self, name: str, index: int) -> Line:
        words = [
            Word(values[index], text, keyed=self._is_optional(values))
            for values, text in self._ordered()
            if not (self._is_optional(values) and values[index] == "1")
        ]
        return Line(name, tuple(words))


def _multiple(column: tuple[str, ...], parameters: dict[tuple[str, ...], str]) -> str | None:
    """Such as `(4 * filters)`, if the column's values are one multiple of a parameter's."""
    for values, name in parameters.items():
        if all(text.isdigit() and int(text) for text in column + values):
            factor = int(column[0]) // int(values[0])
            if all(int(text) == factor * int(value) for text, value in zip(column, values, strict=True)):
                return f"({factor} * {name})"
    return None
