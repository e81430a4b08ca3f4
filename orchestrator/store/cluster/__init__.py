"""The cluster's own state: its workers, their jobs, the pools and the leader's lease."""
