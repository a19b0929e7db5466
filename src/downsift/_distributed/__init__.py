"""Neighbor search over the shards of a table: Dask partitions, or the chunks of a file.

An `executor` holds the `shards`, `sharded_index` sends them queries, and `reducers` merge the
replies.
"""
