"""Sessions and links from before single sign-on are still good after the migration."""

from support.stored import migrate_to

from orchestrator.services.access import authentication
from orchestrator.store import schema
from orchestrator.store.access.tokens import digest
from orchestrator.store.db.postgres import Postgres

TOKEN = """
    INSERT INTO tokens (id, name, team, role, digest, created_at)
    VALUES (1, 'ann', 'sales', 'viewer', '', now())
"""
SESSION = "INSERT INTO sessions VALUES (%s, 1, %s, now() + interval '1 hour')"


def test_a_browser_stays_logged_in_and_a_link_still_works(empty_url):
    database = Postgres(empty_url, timeouts=False)
    with database.transaction() as db:
        migrate_to(db, "0002")
        db.exec_driver_sql(TOKEN)
        db.exec_driver_sql(SESSION, [(digest("cookie"), False), (digest("ticket"), True)])
    schema.migrate(database)
    assert authentication.identify_by_link(database, "cookie") is None
    assert authentication.identify_by_session(database, "cookie").name == "ann"
    assert authentication.identify_by_link(database, "ticket").name == "ann"
