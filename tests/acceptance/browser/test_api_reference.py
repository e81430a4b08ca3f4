"""The page that describes the REST API."""

from playwright.sync_api import expect


def test_a_route_is_found_with_its_role_its_parameters_and_its_body(page):
    page.goto("/api/v1/docs")
    index = page.get_by_role("navigation", name="Index")
    assert index.get_by_role("link").count() > 60
    page.get_by_role("searchbox").fill("post CONNECTIONS hook")
    expect(index.get_by_role("link")).to_have_text(["POST /api/v1/connections/test"])
    index.get_by_role("link").click()
    expect(route := page.locator("section:target")).to_be_in_viewport()
    expect(route.locator("[data-role]")).to_have_text("operator")
    expect(route.get_by_role("row", name="?team")).to_contain_text("Whose it is.")
    expect(route.get_by_role("row", name="seconds")).to_contain_text("by default 20")
    route.get_by_role("link", name="TestResult").click()
    expect(page.locator("section:target")).to_contain_text("passed | failed | untested")


def test_each_route_says_what_it_does_and_what_its_parameters_mean(cluster):
    for path, methods in cluster.api("GET", "/openapi.json")["paths"].items():
        for spec in methods.values():
            verb = spec["description"].split()[0]
            assert verb.istitle() and verb.endswith("s") and verb != "Its", (path, verb)
            assert [p["name"] for p in spec.get("parameters", ()) if not p.get("description")] == []
