"""Object storage: `ObjectStoragePath`, and the filesystems behind it."""
