"""A bad night of one team: a source is down, a deploy is faulty, and a queue has no worker."""

from pathlib import Path

from support.command import wait_for

_FILES = Path(__file__).parent / "dag_files" / "bad_night"
OF_THE_SHOP = ("orders_sync", "customers_sync", "stock_levels")


class BadNight:
    """Its DAGs' ids start with `prefix`, so that a cluster can hold several."""

    def __init__(self, cluster, folder, team, prefix=""):
        self.cluster, self.team, self.prefix = cluster, team, prefix
        self.token = cluster.new_token(f"{team}-on-call", "operator", team=team)
        self.cli = cluster.client(self.token)
        self.folder, self.outage, self.runs = folder / "analytics", folder / "outage", {}
        self.folder.mkdir(parents=True)
        for file in _FILES.glob("*.py"):
            text = file.read_text().replace("PREFIX", prefix)
            (self.folder / file.name).write_text(text.replace("OUTAGE_FILE", str(self.outage)))

    def begin(self):
        """Good runs, then a faulty deploy, and then the outage."""
        self.cli("submit", self.folder)
        self.run(*OF_THE_SHOP, "revenue_report")
        self.deploy('sale["amount"]', 'sale["net_amount"]')
        self.outage.touch()
        self.run(*OF_THE_SHOP, "revenue_report")
        return self

    def go_on(self):
        """A task that no worker takes, a hidden failure, a question, and a slow task."""
        self.trigger("demand_forecast").wait_for("train", state="scheduled")
        self.trigger("price_update").wait_for("review", state="awaiting_input")
        self.run("partner_export", *["search_index"] * 4)
        self.age(self.runs["search_index"], "started_at", minutes=14)
        return self

    def end(self):
        """Leaves no run open."""
        for run in self.runs.values():
            if not run.show()["ended_at"]:
                run.command("cancel")

    def deploy(self, old, new):
        file = self.folder / "revenue.py"
        file.write_text(file.read_text().replace(old, new))
        self.cli("submit", self.folder)

    def trigger(self, name):
        self.runs[name] = self.cluster.trigger(self.prefix + name)
        return self.runs[name]

    def run(self, *names):
        for run in [self.trigger(name) for name in names]:
            run.wait()

    def age(self, run, *columns, minutes):
        """Moves times of a run and its tasks into the past, in place of waiting."""
        earlier = ", ".join(f"{name} = {name} - interval '{minutes} min'" for name in columns)
        this = "dag_id = %s AND run_id = %s"
        of_run = f"run_pk IN (SELECT id FROM runs WHERE {this})"
        of_tasks = f"instance_id IN (SELECT id FROM task_instances WHERE {of_run})"
        for table, rows in (("runs", this), ("task_instances", of_run), ("attempts", of_tasks)):
            self.cluster.sql(f"UPDATE {table} SET {earlier} WHERE {rows}", *run.ids)

    def wait_until_green(self, *names):
        for name in names:
            wait_for(lambda name=name: self.runs[name].show()["state"] == "success", name)
