"""The debugger, and the statements behind an element. Both stand on `reference.inside`."""


class Mistake(Exception):
    """A command of the user's cannot be carried out. The session goes on as it was."""
