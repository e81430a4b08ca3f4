"""Going from the pages to Flower as a browser does, without the cost of starting one."""

import re

import requests


def open_flower(server, token, port=None):
    """Logs in by the name localhost, and follows the link. `port` stands in for Flower's usual."""
    server = server.replace("127.0.0.1", "localhost")
    link = requests.get(f"{server}/api/v1/login-link", headers={"Authorization": f"Bearer {token}"})
    with requests.Session() as browser:
        browser.headers["Accept"] = "text/html"
        browser.get(server + link.json()["path"])
        page = browser.get(f"{server}/cluster").text
        address = re.search(r'href="([^"]*)"[^>]*>Open Flower', page)[1]
        return browser.get(address.replace(":5555", f":{port}") if port else address)
