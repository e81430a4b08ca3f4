"""The use cases, each written once. The API, the pages, the CLI and the workers all call these.

A use case takes the `Cluster` (or only its database, if it needs no more) and the `Principal` who
is asking. It checks their right, acts, and records a change in the audit trail. It knows nothing of
HTTP, and refuses by raising one of `core.errors`.

A function that takes a connection, `db`, is a step of a use case, and runs in its caller's
transaction. Modules named `*_queries` only read.
"""
