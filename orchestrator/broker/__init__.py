"""Everything that speaks to Redis. Nothing kept there is needed to recover."""
