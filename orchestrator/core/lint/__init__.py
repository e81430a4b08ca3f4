"""What is likely to go wrong in a DAG that loads, found before anything runs."""
