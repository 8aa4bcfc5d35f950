"""The server process: settings, roles and their life cycle."""
