import random
import uuid

from support.specs import dag, task

from orchestrator.core.previews import renderings, settings
from orchestrator.core.previews.renderings import Field, Place
from orchestrator.core.previews.report import Setting
from orchestrator.core.spec.assets import AssetSpec
from orchestrator.core.spec.details import DagDetails

PLACE = Place("load", -1, "sql")


def changes(olds, news):
    sides = ([{PLACE: Field(text)} for text in side] for side in (olds, news))
    return list(renderings.changes(*sides))


def test_what_varies_by_itself_is_no_change_and_hides_none():
    rng = random.Random(1)
    makers = [
        lambda: str(uuid.UUID(int=rng.getrandbits(128))),
        lambda: f"tmp_{rng.getrandbits(64):x}",
        lambda: f"'2024-03-05 10:15:{rng.random() * 50 + 10:.6f}'",
        lambda: "select",
        lambda: "\n",
    ]
    for _ in range(200):
        chosen = rng.choices(makers, k=rng.randint(1, 8))
        first, second, third, fourth = (" ".join(make() for make in chosen) for _ in range(4))
        assert changes([first, second], [third, fourth]) == []
        (change,) = changes([f"{first} a", f"{second} a"], [f"{third} b", f"{fourth} b"])
        assert [line[0] + line[-1] for line in change.diff if line[0] != " "] == ["-a", "+b"]


def test_a_minute_that_ends_between_the_two_sides_is_no_change():
    assert changes(["at 10:15", "at 10:16"], ["at 10:16", "at 10:16"]) == []


def test_a_diff_is_bounded_and_shows_the_changed_part_of_a_long_line():
    (change,) = changes(["x" * 5000 + " old"], ["x" * 5000 + " new"])
    assert [(line[:2], line[-3:]) for line in change.diff] == [("-…", "old"), ("+…", "new")]
    (change,) = changes([""], ["line\n" * 1000])
    assert (len(change.diff), change.lines_left_out) == (200, 800)


def test_a_template_that_renders_on_neither_side_is_compared_as_it_is_written():
    same, other = ({PLACE: Field(text, error="no item")} for text in ("{{ a }}", "{{ a }} b"))
    assert list(renderings.changes([same], [same])) == []
    (change,) = renderings.changes([same], [other])
    assert (change.diff, change.error_before) == (("-{{ a }}", "+{{ a }} b"), "no item")


def test_a_change_of_the_time_zone_or_within_an_asset_is_named():
    before, after = (
        dag(task("a"), assets=assets, details=DagDetails(timezone=zone))
        for zone, assets in (
            ("UTC", (AssetSpec("orders", "s3://a"),)),
            ("Asia/Tokyo", (AssetSpec("sales", "s3://a"), AssetSpec("new", "s3://b"))),
        )
    )
    assert settings.of_dag(before, after) == (
        Setting("timezone", "UTC", "Asia/Tokyo"),
        Setting("asset s3://a"),
    )


def test_locks_are_compared_by_package():
    before = "# for 1\npandas==2.1.0\nsix==1.16.0\nold==1\n"
    after = "# for 2\npandas==2.2.0 ; python_version > '3'\nsix==1.16.0\n"
    assert settings.of_locks(before, after) == (
        Setting("pandas", "2.1.0", "2.2.0"),
        Setting("old", "1", "none"),
    )
