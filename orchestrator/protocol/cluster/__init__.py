"""Everything that a worker may ask of the cluster, as plain data.

`interface.py` has the one interface; the other modules have its requests and their answers, by
subject. `orchestrator/services/workers/` answers them, in modules of the same names.
`wire.py` says how they travel to the gateway.
"""
