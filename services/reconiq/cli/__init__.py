"""The `reconiq` command: a module for each subcommand."""
