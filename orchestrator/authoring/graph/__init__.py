"""The shape of a DAG as its file builds it: tasks' ids, edges, groups, setups and teardowns."""
