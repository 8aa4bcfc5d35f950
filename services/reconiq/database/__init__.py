"""SQLite or PostgreSQL: connections, the shared schema and its migrations."""
