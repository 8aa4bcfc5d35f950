"""Fetching past studies from a PACS, one at a time, for a backfill."""
