"""Scanning the XML of a workbook, before calamine allocates a dense array for a sheet.

The scan also finds what calamine does not report: formulas without a saved value, zero-padded
number formats, and the merged cells of ODS.
"""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.etree import ElementTree
from zipfile import ZipFile

MAX_CELLS = 10_000_000  # in the rectangle from A1 to the last cell of a sheet
MAX_PART_BYTES = 1 << 30  # of each XML part, uncompressed
_BLOCK_BYTES = 1 << 22
_TAG = rb"<(?:\w+:)?"
_CELL = _TAG + rb'c (?=[^>]*\br="([A-Z]+)(\d+)")'
_FILLED_COLUMN = re.compile(_TAG + rb'c (?:[^>]* )??r="([A-Z]+)[^>]*+(?<!/)>')
_FILLED_CELL = re.compile(_CELL + rb"[^>]*+(?<!/)>")
# An empty value is the saved result of a formula only if the cell's type is text.
_UNSAVED_FORMULA = re.compile(
    _CELL + rb'(?![^>]*\bt="str")[^>]*>\s*' + _TAG + rb"f\b[^>]*(?:/>|>[^<]*</[\w:]+>)\s*"
    rb"(?:" + _TAG + rb"v\s*(?:/>|></[\w:]+>)\s*)?</"
)
_NEGATIVE_CELL = re.compile(_CELL + rb'[^>]*\bs="[1-9][^>]*>\s*' + _TAG + rb"v>-")
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"

type Cell = tuple[int, int]  # a row and a column, from 0


@dataclass
class SheetScan:
    height: int = 0
    width: int = 0
    n_filled: int = 0
    unsaved_formula: Cell | None = None
    padded_widths: dict[Cell, int] = field(default_factory=dict)  # from formats such as 00000
    negative_cells: list[Cell] = field(default_factory=list)  # those with a number format
    merged_ranges: list[tuple[Cell, Cell]] = field(default_factory=list)

    @property
    def is_too_large(self) -> bool:
        return max(self.height * self.width, self.n_filled) > MAX_CELLS


def _parse_cell(letters: bytes, digits: bytes) -> Cell:
    column = sum((letter - ord("@")) * 26**power for power, letter in enumerate(reversed(letters)))
    return int(digits) - 1, column - 1


def _find_padding_styles(archive: ZipFile) -> dict[bytes, int]:
    """Return the width of each cell style that pads an integer with zeros, by style index."""
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    codes = {
        item.get("numFmtId"): item.get("formatCode", "") for item in styles.iterfind("{*}numFmts/*")
    }
    style_codes = (codes.get(item.get("numFmtId"), "") for item in styles.iterfind("{*}cellXfs/*"))
    return {
        b"%d" % index: len(code)
        for index, code in enumerate(style_codes)
        if re.fullmatch("00+", code)
    }


def _iterate_row_blocks(archive: ZipFile, part: str) -> Iterator[bytes]:
    remainder = b""
    with archive.open(part) as stream:
        while block := stream.read(_BLOCK_BYTES):
            text, end, remainder = (remainder + block).rpartition(b"row>")
            yield text + end


def scan_xlsx_sheet(archive: ZipFile, name: str) -> SheetScan:
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind("{*}sheets/*")
    attributes = next(sheet.attrib for sheet in sheets if sheet.get("name") == name)
    link_id = next(value for key, value in attributes.items() if key.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(link.attrib["Target"] for link in links if link.get("Id") == link_id)
    widths = _find_padding_styles(archive)
    padded_cell = re.compile(_CELL + rb'[^>]*\bs="(' + b"|".join(widths) + rb')"')
    scan = SheetScan()
    for text in _iterate_row_blocks(archive, posixpath.normpath(posixpath.join("/xl", target))[1:]):
        scan.n_filled += text.count(b"</c>") + text.count(b":c>")
        if letters := set(_FILLED_COLUMN.findall(text)):
            scan.width = max(scan.width, *(_parse_cell(column, b"1")[1] + 1 for column in letters))
            # Rows are in ascending order, so the last non-empty cell gives the height.
            last_cells = _FILLED_CELL.findall(text, max(0, text.rfind(b"c>") - (1 << 18)))
            scan.height = max(scan.height, int((last_cells or _FILLED_CELL.findall(text))[-1][1]))
        if scan.is_too_large:
            break
        if re.search(rb"[<:]f[ >/]", text) and (match := _UNSAVED_FORMULA.search(text)):
            scan.unsaved_formula = scan.unsaved_formula or _parse_cell(*match.groups())
        if b"v>-" in text:
            scan.negative_cells += [_parse_cell(*cell) for cell in _NEGATIVE_CELL.findall(text)]
        for column, row, style in padded_cell.findall(text) if widths else ():
            scan.padded_widths[_parse_cell(column, row)] = widths[style]
    return scan


def scan_ods_sheets(archive: ZipFile) -> dict[str, SheetScan]:
    """Scan the sheets, up to the first that is too large. calamine loads all of them at once."""
    scans = {}
    scan, row = SheetScan(), 0
    with archive.open("content.xml") as stream:
        for _, element in ElementTree.iterparse(stream):
            if element.tag == f"{_TABLE}table":
                scans[element.attrib[f"{_TABLE}name"]] = scan
                scan, row = SheetScan(), 0
            elif element.tag == f"{_TABLE}table-row":
                end_row = row + int(element.get(f"{_TABLE}number-rows-repeated", 1))
                column = 0
                for cell in element:
                    end_column = column + int(cell.get(f"{_TABLE}number-columns-repeated", 1))
                    if f"{_OFFICE}value-type" in cell.attrib:
                        scan.height, scan.width = end_row, max(scan.width, end_column)
                    elif f"{_TABLE}formula" in cell.attrib and not len(cell):
                        scan.unsaved_formula = scan.unsaved_formula or (row, column)
                    if (span := int(cell.get(f"{_TABLE}number-rows-spanned", 1))) > 1:
                        scan.merged_ranges.append(((row, column), (row + span - 1, column)))
                    column = end_column
                row = end_row
                element.clear()
                if scan.is_too_large:
                    return scans | {f"number {len(scans) + 1}": scan}
    return scans
