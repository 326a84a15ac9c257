"""The errors that are a user's to fix. Anything else that is raised is a bug, ours or in the user's own code."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from ktdfin.options import in_python

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_IN_USERS_CODE = "This was raised while ktdfin ran your own code."


class KtdfinError(Exception):
    """Base of every error that says what was found, where, and what to do.

    `message` names options by their flags. The error's text spells them as a Python caller writes them.
    """

    @property
    def message(self) -> str:
        return super().__str__()

    def __str__(self) -> str:
        return in_python(self.message)


class DataError(KtdfinError):
    """A file or table cannot be read as it stands."""


class NoRowsError(DataError):
    """A table has headers and nothing under them."""


class UsageError(KtdfinError):
    """An option, a name or a combination of settings is wrong."""


class LeakError(KtdfinError):
    """A hidden identifier was about to reach an agent, so the step was stopped."""


class UnfinishedError(KtdfinError):
    """Work stopped early (budget, provider, disk). Nothing stored is lost; the same call resumes it."""


class WriteError(UnfinishedError):
    """A file cannot be written. All work stops, since whatever was paid for next would be lost too."""


@contextmanager
def users_code(name: str) -> Iterator[None]:
    """Run a user's agent, attacker or reader. Its exceptions pass with a note, but it may not end the process."""
    try:
        yield
    except SystemExit as stop:
        raise UsageError(f"{name} called sys.exit({stop.code!r}). Let it return, or raise an exception.") from stop
    except Exception as error:
        if not isinstance(error, KtdfinError) and not is_from_users_code(error):
            error.add_note(_IN_USERS_CODE)
        raise


def is_from_users_code(error: BaseException) -> bool:
    return _IN_USERS_CODE in getattr(error, "__notes__", ())
