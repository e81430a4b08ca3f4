"""The tables, and connections and transactions on Postgres and SQLite."""
