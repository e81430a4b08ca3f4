"""The built-in HTTP operator, sensor and hook, which serve until the provider is installed."""
