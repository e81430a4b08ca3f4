"""The commands for running a cluster: its services, database, tokens, pools and secrets."""
