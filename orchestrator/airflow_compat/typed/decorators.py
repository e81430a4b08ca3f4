"""Holds nothing. Without it, pyright warns its users that `decorators.pyi` has no source."""
