import warnings

import pytest


@pytest.fixture(autouse=True)
def no_numeric_warnings():
    """One would land in the middle of an operator's verdict."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        yield
