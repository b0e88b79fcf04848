"""What can go wrong, by how far the damage reaches."""


class A3EError(Exception):
    """The work cannot go on until the user changes something; the message says what."""


class UnreachableError(A3EError):
    """No server answers at the address."""


class PausedError(A3EError):
    """The work stopped for a reason that may pass, and is worth resuming."""


class RowError(A3EError):
    """One row cannot be judged. It is recorded as failed, and the others go on."""


class InvalidReplyError(RowError):
    """A model's reply cannot be read. The message is shown to the model when it is asked again."""
