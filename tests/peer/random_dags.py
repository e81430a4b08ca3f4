"""The text of a random DAG file, from a seed."""

import random

IMPORTS = {
    "2": """from airflow import DAG
from airflow.decorators import task, task_group
from airflow.exceptions import AirflowSkipException
from airflow.operators.empty import EmptyOperator""",
    "3": """from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, task, task_group
from airflow.sdk.exceptions import AirflowSkipException""",
}
PREAMBLE = '''from datetime import datetime, timedelta

{imports}


def act(plan, ti):
    """The plan has a word for each map index."""
    words = plan.split()
    word = words[ti.map_index % len(words)]
    if word == "skip":
        raise AirflowSkipException
    if word == "fail" or (word == "flaky" and ti.try_number == 1):
        raise RuntimeError("planned failure")


@task
def work(plan, item=None, ti=None):
    act(plan, ti)
    return [ti.map_index, item]


@task
def items(plan, count, ti=None):
    act(plan, ti)
    return list(range(count))


@task
def gather(values):
    return {{"values": None if values is None else list(values)}}


@task.branch
def branch(plan, mask, ti=None):
    act(plan, ti)
    children = sorted(ti.task.downstream_task_ids)
    return [child for n, child in enumerate(children) if mask >> (n + ti.map_index + 1) & 1]


@task.short_circuit
def gate(plan, mask, ti=None):
    act(plan, ti)
    return bool(mask >> (ti.map_index + 1) & 1)


@task.short_circuit(ignore_downstream_trigger_rules=False)
def near_gate(plan, mask, ti=None):
    act(plan, ti)
    return bool(mask >> (ti.map_index + 1) & 1)


with DAG(
    "{dag_id}",
    start_date=datetime(2024, 1, 1),
    schedule=None,
    default_args={{"retry_delay": timedelta(0)}},
):
'''
SHARED_RULES = [
    "all_done",
    "all_done_setup_success",
    "all_failed",
    "all_skipped",
    "always",
    "none_failed",
    "none_failed_min_one_success",
    "none_skipped",
    "one_done",
    "one_failed",
    "one_success",
]
OWN_RULES = {"2": ["none_failed_or_skipped"], "3": ["all_done_min_one_success"]}
EAGER_RULES = ("always", "one_done", "one_failed", "one_success")
# Airflow refuses the first when it maps over a result, and never starts a task with the second.
NOT_WHEN_MAPPED = ("always", "none_failed_or_skipped")
WORDS = ["ok"] * 11 + ["fail", "fail", "skip", "skip", "flaky"]


def random_dag(dag_id, seed, version):
    writer = _Writer(random.Random(seed), SHARED_RULES + OWN_RULES[version])
    writer.graph()
    return PREAMBLE.format(imports=IMPORTS[version], dag_id=dag_id) + "".join(writer.lines)


class _Writer:
    def __init__(self, rng, rules):
        self.rng, self.rules = rng, rules
        self.lines, self.depth, self.count = [], 1, 0
        self.mapped = []

    def graph(self):
        kinds = [self.simple] * 8 + [self.mapped_task] * 3 + [self.resource] * 2
        self.several(self.rng.randint(4, 6), [*kinds, self.group, self.mapped_group, self.gather])

    def several(self, count, kinds, earlier=()):
        """Some tasks or groups, each after up to three earlier ones."""
        earlier = list(earlier)
        for _ in range(count):
            first, last = self.rng.choice(kinds)()
            wanted = min(len(earlier), self.rng.choice([0, 1, 1, 1, 2, 2, 3]))
            for parent in self.rng.sample(earlier, wanted):
                self.write(f"{parent} >> {first}")
            earlier += last

    def write(self, line):
        self.lines.append(f"{'    ' * self.depth}{line}\n")

    def name(self, letter):
        self.count += 1
        return f"{letter}{self.count:02}"

    def plan(self):
        return repr(" ".join(self.rng.choices(WORDS, k=3)))

    def settings(self, name, *, ruled=True, barred=()):
        options = [f"task_id={name!r}"]
        if ruled and self.rng.random() < 0.55:
            rules = [rule for rule in self.rules if rule not in barred]
            options.append(f"trigger_rule={self.rng.choice(rules)!r}")
        if self.rng.random() < 0.25:
            options.append("retries=1")
        return ", ".join(options)

    def call(self, function, how, **settings):
        name = self.name("t")
        self.write(f"{name} = {function}.override({self.settings(name, **settings)}){how}")
        return name, [name]

    def simple(self, item=None, *, ruled=True):
        kind = self.rng.choice(["work"] * 7 + ["empty", "branch", "branch", "gate", "near_gate"])
        barred = NOT_WHEN_MAPPED if item else ()
        if kind == "empty":
            name = self.name("t")
            self.write(f"{name} = EmptyOperator({self.settings(name, ruled=ruled, barred=barred)})")
            return name, [name]
        argument = item if kind == "work" else self.rng.randrange(64)
        return self.call(kind, f"({self.plan()}, {argument})", ruled=ruled, barred=barred)

    def input(self):
        """What to map over, and the task to put earlier ones before, if there is one."""
        count, choice = self.rng.choice([0, 1, 2, 2, 2, 3]), self.rng.random()
        if choice < 0.35:
            return str(list(range(count))), []
        if choice < 0.55 and self.mapped:
            return self.rng.choice(self.mapped), []
        return self.call("items", f"({self.plan()}, {count})")

    def mapped_task(self):
        source, made = self.input()
        how = f".partial(plan={self.plan()}).expand(item={source})"
        name, _ = self.call("work", how, barred=NOT_WHEN_MAPPED)
        self.mapped.append(name)
        return self.rng.choice([name, *made]), [name]

    def gather(self):
        if not self.mapped:
            return self.mapped_task()
        # With one of these rules it would gather whatever happens to be there already.
        return self.call("gather", f"({self.rng.choice(self.mapped)})", barred=EAGER_RULES)

    def define_group(self, parameter, kinds):
        name, outside = self.name("g"), self.mapped
        self.write("@task_group")
        self.write(f"def {name}({parameter}):")
        self.depth, self.mapped = self.depth + 1, []
        self.several(self.rng.randint(2, 3), kinds)
        self.depth, self.mapped = self.depth - 1, outside
        return name

    def group(self):
        name = self.define_group("", [self.simple] * 5 + [self.mapped_task, self.resource])
        self.write(f"{name} = {name}()")
        return name, [name]

    def mapped_group(self):
        source, made = self.input()
        name = self.define_group("item", [lambda: self.simple("item")])
        self.write(f"{name} = {name}.expand(item={source})")
        return self.rng.choice([name, *made]), [name]

    def resource(self):
        """A setup, work, and mostly a teardown."""
        setup, _ = self.call("work", f"({self.plan()}).as_setup()", ruled=False)
        steps = [self.simple(ruled=False)[0]]  # Airflow allows no other rule right after a setup.
        steps += [self.simple()[0] for _ in range(self.rng.randint(0, 1))]
        self.write(" >> ".join([setup, *steps]))
        if self.rng.random() < 0.2:
            return setup, steps
        decides = self.rng.random() < 0.3
        how = f"({self.plan()}).as_teardown(setups={setup}, on_failure_fail_dagrun={decides})"
        teardown, _ = self.call("work", how, ruled=False)
        self.write(f"{steps[-1]} >> {teardown}")
        return self.rng.choice([setup, setup, steps[0]]), [steps[-1], teardown]
