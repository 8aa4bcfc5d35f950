"""Reports as people read them: tables, CSV, pictures and a self-contained page."""
