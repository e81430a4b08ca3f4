"""`tasks replay`: a try of a cluster's task, run in a local engine."""
