"""The decorators that make tasks of functions: `@task`, `@setup`, `@teardown` and `@asset`."""
