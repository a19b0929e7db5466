"""Chunked reading of table files, and writing of the selected rows.

A file is read in two passes. The first parses only the label and the feature columns. The
second copies the selected records, so the output never passes through a parser.

`formats` lists the formats. Each is a module with a `Reader` and, if it is writable, a `Writer`
and `write_table`.
"""
