"""The triggers by which each row that is written advances the sequence `changes`.

With triggers no writer can forget to, and a sequence has no lock that writers would wait for. Signs
of life are left out, as they never stop. Each migration is followed by `watch`, for its new tables.
"""

import sqlalchemy as sa

from orchestrator.core.scheduling.worker_health import OVERDUE_LEASES

_NEVER_SHOWN = ("events", "receipts", "metrics_reported", "try_tallies")
# Of these tables only such updates count. A sign of life does after a gap, which was shown.
_NEWS = {
    "attempts": "NEW.untallied IS NOT DISTINCT FROM OLD.untallied",
    "leader": """
        (NEW.holder, NEW.epoch) IS DISTINCT FROM (OLD.holder, OLD.epoch)
        OR NEW.renewed_at NOT BETWEEN OLD.renewed_at AND OLD.renewed_at + interval '5 s'
    """,
    "workers": f"""
        NEW.beats = OLD.beats
        OR (NEW.queues, NEW.status, NEW.ailments) != (OLD.queues, OLD.status, OLD.ailments)
        OR NEW.seen_at - OLD.seen_at > OLD.lease_seconds / {1 / OVERDUE_LEASES:g} * interval '1 s'
    """,
}
# The condition does the work, and is never true: to call a function would cost a row far more.
_TRIGGER = """
    CREATE TRIGGER {name} AFTER {writes} ON {table} FOR EACH ROW
    WHEN (CASE WHEN {is_news} THEN nextval('changes') < 0 END)
    EXECUTE FUNCTION suppress_redundant_updates_trigger()
"""
_UNWATCHED = sa.text("""
    SELECT relname FROM pg_class
    WHERE relname = ANY(:ours) AND relkind = 'r' AND pg_table_is_visible(oid)
        AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = pg_class.oid AND tgname = 'changed')
""")


def watch(db: sa.Connection, tables: list[str]) -> None:
    """Add the triggers to those of these tables that lack them."""
    for table in db.scalars(_UNWATCHED, {"ours": tables}).all():
        if table in _NEVER_SHOWN:
            continue
        triggers = [("changed", "INSERT OR UPDATE OR DELETE", "true")]
        if table in _NEWS:
            triggers = [("changed", "INSERT OR DELETE", "true"), ("news", "UPDATE", _NEWS[table])]
        for name, writes, is_news in triggers:
            db.exec_driver_sql(
                _TRIGGER.format(name=name, writes=writes, table=table, is_news=is_news)
            )
