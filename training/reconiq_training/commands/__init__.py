"""The subcommands of `reconiq` that need the `train` extra."""
