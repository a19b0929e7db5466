"""Docstring inheritance: copy parameter and attribute entries from base classes to subclasses."""

import inspect
import re

INHERITED_SECTIONS = ("Parameters", "Attributes")
_HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
_source_docstrings: dict[type, str] = {}  # each class's docstring before entries are inherited


def _parse_sections(docstring: str) -> dict[str, str]:
    """Return the text of each section by heading. The summary has the key ""."""
    summary, *headings_and_bodies = _HEADING.split(inspect.cleandoc(docstring))
    return {"": summary} | dict(
        zip(headings_and_bodies[::2], headings_and_bodies[1::2], strict=True)
    )


def _parse_entries(section: str) -> dict[str, str]:
    entries = re.split(r"\n(?=\S)", section.strip()) if section else []
    return {entry.split(" :")[0]: entry.rstrip() for entry in entries}


def inherit_entries(cls: type) -> None:
    """Add the base classes' Parameters and Attributes entries to the docstring of `cls`."""
    _source_docstrings[cls] = cls.__doc__ or ""
    sections_by_class = [
        _parse_sections(_source_docstrings[base])
        for base in cls.__mro__
        if base in _source_docstrings
    ]
    class_sections = sections_by_class[0]
    sections = [class_sections.pop("").strip()]
    for heading in INHERITED_SECTIONS:
        entries: dict[str, str] = {}
        for base_sections in sections_by_class:
            for name, entry in _parse_entries(base_sections.pop(heading, "")).items():
                is_class_variable = "ClassVar" in str(inspect.get_annotations(cls).get(name))
                if not is_class_variable:
                    entries.setdefault(name, entry)
        sections.append("\n".join([heading, "-" * len(heading), *entries.values()]))
    sections += [
        f"{heading}\n{'-' * len(heading)}\n{text.strip()}"
        for heading, text in class_sections.items()
    ]
    cls.__doc__ = "\n\n".join(sections) + "\n"
