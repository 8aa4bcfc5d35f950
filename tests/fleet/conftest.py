from tests.databases import database, postgresql_server  # noqa: F401
