"""How much room there is, what counts as held, and which job is stopped in a shortage."""

import random
from types import SimpleNamespace

from support.cgroup_files import MB, describe

from orchestrator.process.usage import Reading
from orchestrator.protocol.notices import MemoryWanted
from workers.sandbox.headroom import Headroom, Room
from workers.sandbox.memory_monitor import MemoryMonitor, Watched
from workers.sandbox.memory_policy import can_wait, choose_victim, default_reserve, limit_for
from workers.sandbox.usage_meter import divided, without_borrowers

MACHINE = Room("machine", 8192 * MB, 6144 * MB)


def level(most, used, cache=0, **more):
    stat = f"anon 1\nshmem 99999\nactive_file {cache * MB // 2}\ninactive_file {cache * MB // 2}"
    return {"max": (most and most * MB) or "max", "current": used * MB, "stat": stat, **more}


def test_every_limit_above_the_worker_counts_and_page_cache_is_free(tmp_path):
    levels = {
        "pod/worker": level(1000, 1000, cache=700),
        "pod": level(1200, 1150),
        ".": level(0, 9),
    }
    inner, outer = Room("container", 1000 * MB, 700 * MB), Room("container", 1200 * MB, 50 * MB)
    assert Headroom(describe(tmp_path, levels)).rooms() == [MACHINE, inner, outer]


def test_version_1_in_a_container_that_sees_only_its_own_cgroup(tmp_path):
    stat = f"hierarchical_memory_limit {500 * MB}\ntotal_active_file {MB}\ntotal_inactive_file {MB}"
    files = {"limit_in_bytes": 2**63 - 4096, "usage_in_bytes": 402 * MB, "stat": stat}
    proc = describe(tmp_path, {".": files}, version=1, ours="/docker/a", root="/docker/a")
    assert Headroom(proc).rooms() == [MACHINE, Room("container", 500 * MB, 100 * MB)]


def test_swap_is_room_as_far_as_the_container_may_use_it(tmp_path):
    for allowed, expected in (("max", 1024), (30 * MB, 20), (0, 0)):
        swap = {"swap.max": allowed, "swap.current": 10 * MB}
        proc = describe(tmp_path, {"pod": level(500, 500, **swap)}, swap=1 << 20)
        assert Headroom(proc).rooms()[1].free == expected * MB


def test_without_cgroups_there_is_only_the_machine(tmp_path):
    assert Headroom(describe(tmp_path, {})).rooms() == [MACHINE]


def test_a_request_only_raises_the_workers_limit():
    request, limit = MemoryWanted(200, "request", is_request=True), MemoryWanted(200, "limit")
    assert limit_for(request, None) is None
    assert [limit_for(request, most).size for most in (100, 300)] == [200, 300]
    assert [limit_for(limit, most).size for most in (None, 100, 300)] == [200, 200, 200]


def test_small_jobs_are_stopped_only_if_together_they_are_the_cause():
    assert choose_victim([5, 9, 5], free=99, reserve=100) is None
    assert choose_victim([5, 9, 5], free=0, reserve=100) is None
    assert choose_victim([8] * 50 + [9], free=99, reserve=100) == 50


def test_a_job_that_grows_is_stopped_before_nothing_is_left_and_never_sooner_than_need_be():
    draw = random.Random(13)
    for _ in range(500):
        reserve = default_reserve(draw.randint(256, 100_000) * MB)
        small = [draw.randrange(reserve // 4) for _ in range(draw.randrange(8))]
        free, size = draw.randint(reserve, 20 * reserve), 0
        while (victim := choose_victim([size, *small], free, reserve)) is None:
            step = draw.randrange(reserve // 4)
            free, size = free - step, size + step
        assert 0 < free < reserve and [size, *small][victim] == max([size, *small])


def test_a_second_job_is_stopped_only_if_the_first_one_was_not_enough():
    room, killed, ended = SimpleNamespace(free=10 * MB), [], set()
    headroom = SimpleNamespace(rooms=lambda: [Room("container", 1024 * MB, room.free)])

    def job(name, size):
        meter = SimpleNamespace(pid=1, held=size * MB, inherited=0, sample=lambda _: None)
        return Watched(meter, lambda reason: killed.append(name), lambda: name in ended)

    monitor, jobs = MemoryMonitor(None, headroom), [job("b", 300), job("a", 400), job("c", 200)]
    for _ in range(3):
        monitor._relieve_shortage(jobs)
    assert killed == ["a"]
    ended.add("a")  # and the room is as short as before
    monitor._relieve_shortage(jobs)
    assert killed == ["a", "b"]


def test_a_child_that_borrows_its_parents_memory_is_not_counted():
    parent = Reading(1, 0, 0, held=500, mapped=9)
    borrower, fork = parent._replace(pid=2, parent=1), Reading(3, 1, 0, held=520, mapped=2)
    program = Reading(4, 1, 0, held=30, is_fork=False)
    tree = [parent, borrower, fork, program]
    assert without_borrowers(tree, known={1}) == [parent, program]
    assert without_borrowers(tree, known={1, 2, 3}) == [parent, fork, program]
    assert divided([parent, fork, program], share_of=lambda _: None) == 550


def test_steady_tasks_are_spared_on_a_machine_that_is_a_little_short_and_nowhere_else():
    short = Room("machine", 16_384 * MB, 1000 * MB)
    assert can_wait(short, 1024 * MB, growth=10 * MB)
    assert not can_wait(short, 1024 * MB, growth=100 * MB)
    assert not can_wait(short._replace(free=200 * MB), 1024 * MB, growth=0)
    assert not can_wait(short._replace(name="container"), 1024 * MB, growth=0)
