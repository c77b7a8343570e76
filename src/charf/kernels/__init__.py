"""Small numba functions on plain arrays. They release the GIL and know nothing of files or settings."""
