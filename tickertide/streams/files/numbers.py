"""Numbers as price files spell them: with currency signs, grouped digits and either decimal mark."""

import re
from collections.abc import Iterable
from math import isfinite

from tickertide.errors import RecordError
from tickertide.streams.files.inputs import Ambiguous, DecimalMark

_ABSENT = frozenset(("", "null", "none", "nan", "na", "n/a", "#n/a", "-", "--"))
_DECORATION = re.compile(r"US\$|USD|[$\s'\u2019]")
_SCALES = {"K": 1e3, "M": 1e6, "B": 1e9}
_MARKS: dict[DecimalMark, tuple[str, str]] = {"point": (".", ","), "comma": (",", ".")}
_FORMS: dict[DecimalMark, re.Pattern[str]] = {
    mark: re.compile(
        rf"([-+]?(?:[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+|\d*)(?:[{point}]\d*)?(?:[eE][-+]?\d+)?)([KMB]?)"
    )
    for mark, (point, group) in _MARKS.items()
}
_TO_PLAIN = {"point": str.maketrans("", "", ","), "comma": str.maketrans(",", ".", ".")}
_DECISIVE_CELLS = 25


def absent(cell: str) -> bool:
    return cell.strip().lower() in _ABSENT


def decimal_mark(cells: Iterable[str], given: DecimalMark | None, delimiter: str) -> DecimalMark:
    """The mark that the cells show. In 1,234 or 1.234 it could be either."""
    votes: dict[DecimalMark, int] = {"point": 0, "comma": 0}
    open_cell = None
    for cell in cells:
        bare = _DECORATION.sub("", cell)
        fitting = [mark for mark, form in _FORMS.items() if form.fullmatch(bare)]
        if len(fitting) == 1:
            votes[fitting[0]] += 1
            if votes[fitting[0]] == _DECISIVE_CELLS:
                break
        elif fitting and ("," in bare or ("." in bare and delimiter != ",")):
            open_cell = cell
    if votes["point"] != votes["comma"]:
        return max(votes, key=votes.__getitem__)
    if open_cell and not given:
        raise Ambiguous(f"the mark in {open_cell!r} may group digits or not: set --decimal point or comma")
    return given or "point"


def read_number(name: str, cell: str, mark: DecimalMark) -> float | None:
    if mark == "point":
        try:
            if isfinite(value := float(cell)):
                return value
        except ValueError:
            pass
    if absent(cell):
        return None
    if found := _FORMS[mark].fullmatch(_DECORATION.sub("", cell)):
        try:
            if isfinite(value := float(found[1].translate(_TO_PLAIN[mark])) * _SCALES.get(found[2], 1)):
                return value
        except ValueError:
            pass
    raise RecordError(f"{name} is {cell[:40]!r}, not a finite number with a decimal {mark}")
