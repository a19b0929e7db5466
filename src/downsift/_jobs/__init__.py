"""The work of each command: from typed options to output files and a report."""
