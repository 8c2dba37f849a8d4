"""The error that users see as a one-line message."""


class UserError(Exception):
    """A problem that the user can fix. The message names the cause and the way out."""
