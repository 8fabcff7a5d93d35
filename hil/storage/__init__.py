"""Files on disk: run and training directories, safe writes, and user-supplied tables."""
