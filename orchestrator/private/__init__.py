"""A cluster of one user's own: Postgres, Redis and our services as child processes."""

from orchestrator.private.postgres import PrivatePostgres
from orchestrator.private.redis import PrivateRedis

__all__ = ["PrivatePostgres", "PrivateRedis"]
