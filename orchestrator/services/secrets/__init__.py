"""Reading and changing Variables and connections, and rotating the key that encrypts them."""
