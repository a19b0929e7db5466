"""The resampling algorithms, as functions of points and class codes.

They return row positions, scores or interpolation parameters for synthetic rows. Each docstring
states the rule and then explains why the optimized implementation is equivalent to it. `targets`
holds one boolean per class: whether its rows may be removed. Distances and radii are squared.
"""
