import os

import numpy as np
import pytest

from cautio.numerics.arrays import copy_into


@pytest.mark.skipif(not os.environ.get("NUMBA_BOUNDSCHECK"), reason="part of make test-bounds")
def test_the_checked_kernels_do_check():
    with pytest.raises(IndexError):
        copy_into(np.empty(8)[:2], np.ones(3))
