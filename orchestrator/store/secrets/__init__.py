"""Variables and connections, and the cipher that encrypts them."""
