"""Our records as each version of the API spells them."""
