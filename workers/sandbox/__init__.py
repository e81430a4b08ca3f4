"""The processes that user code runs in: starting, supervising and killing them."""
