"""Makes `import airflow` work without Airflow, by serving its names from our own classes.

`import_hook` does the serving, `names/` says which name is which of ours, and `unsupported` says
what to use in place of the rest.
"""
