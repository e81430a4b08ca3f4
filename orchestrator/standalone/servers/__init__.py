"""The servers that `up` runs beside our own services: Postgres, Redis and Flower."""
