"""The file formats: reading datasets through a cache, and writing them."""
