"""Bundles on a worker: downloading and unpacking their files, and installing their requirements."""
