"""Running the triggers that deferred tasks wait for."""
