import errno

import pytest

from rttune.errors import RttuneError, as_user_error


@pytest.mark.parametrize(
    ("error", "failure", "cause"),
    [
        (
            OSError(errno.ENOSPC, "No space left"),
            "Cannot write x",
            "Cannot write x: No space left.",
        ),
        (OSError("not seekable"), "Cannot read x", "Cannot read x: not seekable."),
        (OSError(errno.EIO, "systemctl failed"), "", "systemctl failed."),
    ],
)
def test_an_error_reaches_the_user_with_its_cause_and_a_remedy(error, failure, cause):
    with pytest.raises(RttuneError) as raised, as_user_error(OSError, failure, "Try again."):
        raise error
    assert (raised.value.cause, raised.value.remedy) == (cause, "Try again.")


def test_an_error_of_another_kind_passes():
    with pytest.raises(KeyError), as_user_error(OSError, "Cannot write x"):
        raise KeyError
