"""A bundle, the files that one `submit` sends: choosing them, and packing and unpacking the zip."""
