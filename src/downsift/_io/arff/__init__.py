"""ARFF, and KEEL's `.dat`: a header of declarations, and then one record per line."""
