"""One module per subcommand, with `add_arguments(parser)` and `run(arguments)`. Heavy imports wait for `run`."""
