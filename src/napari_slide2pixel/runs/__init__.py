"""Work over many slides, on this computer or on dask workers."""
