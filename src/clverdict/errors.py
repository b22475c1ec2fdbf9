"""The one exception that ends a command with status 2 and a plain message."""


class UserError(Exception):
    """A wrong call or an unreadable file. Its text is meant for the user."""
