"""Text formats that list only the nonzero cells of each row: LIBSVM and sparse ARFF."""
