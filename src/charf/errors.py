"""The error that users see."""


class CharfError(ValueError):
    """A fault in the user's input or settings. Its message names the cause and the place."""
