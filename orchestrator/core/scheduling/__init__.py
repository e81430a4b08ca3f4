"""When runs are due, which tasks get a slot, and which workers can be counted on."""
