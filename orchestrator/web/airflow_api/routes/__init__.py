"""The operations, a module for each resource. Every module here has `routes`, and is served."""
