"""The routes of the REST API, one module for each kind of thing. Add a route here.

A route reads the request, calls one function of `services`, and shapes its result as JSON. The
names and docstrings of routes, bodies and views are published in the OpenAPI document.
"""
