"""The long-running services. Each imports only its own part, and only once it is started."""
