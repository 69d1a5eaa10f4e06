"""Finding the formulas in an .xlsx that have no result, which calamine reads as empty cells.

Excel stores each formula's result beside it. Libraries that write workbooks cannot compute one.
"""

import re
from pathlib import PurePosixPath
from xml.etree import ElementTree
from zipfile import ZipFile

# A formula whose result is empty text has the type `str`.
_WITHOUT_RESULT = re.compile(
    rb'<c r="([A-Z]{1,3})([0-9]{1,7})"(?![^<>]*t="str")[^<>]*>'
    rb"<f[^<>]*+(?:(?<=/)>|>[^<]*+</f>)(?:<v ?/>|<v></v>)?</c>"
)


def uncomputed_cells(archive: ZipFile, sheet_name: str) -> dict[int, list[int]]:
    """For each row that has any, their columns. Both are counted from 1."""
    cells: dict[int, list[int]] = {}
    for found in _WITHOUT_RESULT.finditer(archive.read(_part_of(archive, sheet_name))):
        cells.setdefault(int(found[2]), []).append(column_number(found[1]))
    return cells


def column_number(letters: bytes) -> int:
    return sum((code - 64) * 26**place for place, code in enumerate(reversed(letters.upper())))


def _part_of(archive: ZipFile, sheet_name: str) -> str:
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    link_ids = {
        sheet.get("name"): value
        for sheet in book.iterfind(".//{*}sheet")
        for key, value in sheet.items()
        if key.endswith("}id")
    }
    return str(PurePosixPath("/xl", targets[link_ids[sheet_name]])).removeprefix("/")
