"""Executors that distribute function calls over threads, local processes and Dask clusters.

`executors` defines the interface, which `threads`, `processes` and `cluster` implement. Import the one that is needed:
the last two are slow to load. None of these names is public.
"""

__all__: list[str] = []
