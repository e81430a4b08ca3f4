"""A bundle's version of a package in a namespace hides all of the worker's version."""

from support.command import write

from workers.bundles.runtime_conflicts import leftover_modules


def install(folder, version, modules):
    files = [f"space/{module}/__init__.py" for module in modules]
    for file in files:
        write(folder / file, "")
    info = folder / f"space_api-{version}.dist-info"
    write(info / "METADATA", f"Name: space-api\nVersion: {version}\n")
    write(info / "RECORD", "".join(f"{file},,\n" for file in files))


def test_a_module_that_only_the_workers_version_has_is_left_over(tmp_path, monkeypatch):
    install(tmp_path / "worker", "2", ["trace", "logs"])
    install(tmp_path / "bundle", "1", ["trace"])
    monkeypatch.syspath_prepend(tmp_path / "worker")
    assert leftover_modules(tmp_path / "bundle") == ["space.logs"]
