"""Cut a cohort into blocks, run a method on them under dask, and keep the results."""
