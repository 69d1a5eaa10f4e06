"""What calamine does not tell of a sheet's cells: their number formats, and which are formulas."""

import io
import operator
import re
import zipfile
from collections import defaultdict
from collections.abc import Container
from functools import lru_cache, reduce
from pathlib import Path, PurePosixPath
from typing import Any
from xml.etree import ElementTree
from xml.parsers import expat

from shopql.data.errors import ShopqlError

MAX_CELLS = 10_000_000
"""From A1 to the last row and column in use. An empty cell takes as much memory as any other."""
SAVE_AS_CSV = "Save the sheet as CSV, which has no limit."

_UNCOMPUTED = ValueError("is a formula that was never computed; save the workbook in Excel")
_CONDITION = re.compile(r"\[([<>]=?)([0-9]+)\]")
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
# A part of a number format: a digit's place, text to show, or a colour or padding to leave out.
_PART = re.compile(r'([0#])|"([^"]*)"|\\(.)|([-+() 1-9])|\[[^]]*\]|_.')


class Notes:
    """A sheet's number formats and formulas, by row and then by column, counted from 0."""

    def __init__(self) -> None:
        self.formats: dict[int, dict[int, str]] = defaultdict(dict)
        self.formulas: dict[int, list[int]] = defaultdict(list)

    def apply(self, row: int, cells: list[Any], texts: Container[int]) -> None:
        """Only in the columns `texts` does a number become the text that is shown."""
        for column, code in self.formats.get(row, {}).items():
            if column in texts and type(cells[column]) is int and cells[column] >= 0:
                cells[column] = _as_shown(cells[column], code)
        # Excel stores each formula's result beside it, but libraries that write workbooks cannot.
        for column in self.formulas.get(row, ()):
            if column < len(cells) and cells[column] == "":
                cells[column] = _UNCOMPUTED


def of_xls(path: Path, sheet_name: str) -> Notes:
    import xlrd

    notes = Notes()
    try:
        with xlrd.open_workbook(path, io.StringIO(), formatting_info=True, on_demand=True) as book:
            codes = [book.format_map[style.format_key].format_str or "" for style in book.xf_list]
            padding = _with_leading_zeros(codes)
            for row, cells in enumerate(book.sheet_by_name(sheet_name) if padding else ()):
                styles = enumerate(cell.xf_index for cell in cells)
                notes.formats[row] = {c: padding[style] for c, style in styles if style in padding}
    except (xlrd.XLRDError, xlrd.compdoc.CompDocError) as error:
        raise ValueError(error) from None
    return notes


def of_xlsx(path: Path, sheet_name: str) -> Notes:
    """Raises ShopqlError as soon as the sheet turns out to be too large."""
    notes, row, column, width, kind = Notes(), -1, -1, 0, ""

    def at_tag(name: str, attributes: dict[str, str]) -> None:
        nonlocal row, column, width, kind
        name = name.rpartition(":")[2]
        if name == "c":
            letters = attributes.get("r", "").rstrip("0123456789")
            if letters:
                row = int(attributes["r"][len(letters) :]) - 1
            column = _column_index(letters) if letters else column + 1
            kind = attributes.get("t", "")
            if padding and (code := padding.get(int(attributes.get("s", 0)))):
                notes.formats[row][column] = code
        elif name == "row":
            row, column = int(attributes.get("r", row + 2)) - 1, -1
        elif name == "f" and kind not in ("str", "e"):  # those results may be read as empty
            notes.formulas[row].append(column)
        elif name in ("v", "is"):
            width = max(width, column + 1)
            if (row + 1) * width > MAX_CELLS:
                raise ShopqlError(
                    f"A sheet spans {row + 1:,} rows and {width:,} columns or more, which is over "
                    f"{MAX_CELLS:,} cells. {SAVE_AS_CSV}"
                )

    with zipfile.ZipFile(path) as archive, archive.open(_part_of(archive, sheet_name)) as xml:
        padding = _with_leading_zeros(_formats_of_styles(archive))
        parser = expat.ParserCreate()
        parser.StartElementHandler = at_tag
        parser.ParseFile(xml)
    return notes


@lru_cache(1024)
def _column_index(letters: str) -> int:
    return reduce(lambda index, letter: 26 * index + ord(letter) - 64, letters.upper()[:9], 0) - 1


def _part_of(archive: zipfile.ZipFile, sheet_name: str) -> str:
    """The path of a sheet's XML within the archive."""
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    sheet = next(each for each in book.iterfind(".//{*}sheet") if each.get("name") == sheet_name)
    link_id = next(value for key, value in sheet.items() if key.endswith("}id"))
    target = {link.get("Id"): link.get("Target", "") for link in links}[link_id]
    return str(PurePosixPath("/xl", target)).removeprefix("/")


def _formats_of_styles(archive: zipfile.ZipFile) -> list[str]:
    if "xl/styles.xml" not in archive.namelist():
        return []
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    formats = styles.iterfind("{*}numFmts/{*}numFmt")
    codes = {each.get("numFmtId"): each.get("formatCode", "") for each in formats}
    return [codes.get(each.get("numFmtId"), "") for each in styles.iterfind("{*}cellXfs/{*}xf")]


def _with_leading_zeros(codes: list[str]) -> dict[int, str]:
    """By style, the formats that show 1 with a zero before it, as for postcodes and phones."""
    return {s: code for s, code in enumerate(codes) if re.search("0.*1", _as_shown(1, code))}


def _as_shown(number: int, code: str) -> str:
    """A whole number in a format such as `00000-0000`, or as it is in one for dates or amounts."""
    for section in code.replace("General", "#").split(";"):
        condition = _CONDITION.search(section)
        if not condition or _COMPARISONS[condition[1]](number, int(condition[2])):
            break
    parts = _PART.findall(section)
    places = [index for index, part in enumerate(parts) if part[0]]
    if _PART.sub("", section) or not places:
        return str(number)
    shown, digits = ["".join(part).replace("#", "") for part in parts], str(number)
    for index in reversed(places):  # the first place takes all the digits that are left
        cut = 0 if index == places[0] else -1
        shown[index], digits = digits[cut:] or shown[index], digits[:cut]
    return "".join(shown).strip()
