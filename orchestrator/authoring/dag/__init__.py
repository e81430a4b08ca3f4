"""The `DAG` class and `@dag`, schedules, and the conversion of a DAG into its stored spec."""
