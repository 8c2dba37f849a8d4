"""The error that users see as a one-line message."""


class UserError(Exception):
    """A problem that the user can fix. The message names the cause and the way out."""


class Diverged(UserError):
    """Training has produced NaN or infinity."""


class Stopped(UserError):
    """A signal ended the job early, and its progress is saved."""


def require(holds: bool, key: str, value: object, expected: str) -> None:
    if not holds:
        raise UserError(f"{key} must be {expected}, not {value}")


def explain(error: OSError) -> str:
    return f"{error.filename}: {error.strerror}" if error.filename else str(error)
