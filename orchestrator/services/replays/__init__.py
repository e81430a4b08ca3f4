"""What `tasks replay` reads: a try, its files and its inputs. None of it writes anything."""
