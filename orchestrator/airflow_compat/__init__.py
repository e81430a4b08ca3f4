"""Makes `import airflow` work without Airflow, by serving its names from our own classes.

`import_hook` does the serving, `names/` says which name is which of ours, `stand_ins` lets the
rest be imported, and `unsupported` says what to use in their place.
"""
