"""Every SQL statement, for Postgres and SQLite alike, grouped by subject.

Each function takes a connection, `db`, so its caller owns the transaction. `get` raises NotFound
where `lookup` returns None. The use cases that combine these statements are in `services`.
"""
