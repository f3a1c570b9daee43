import os
import signal
import subprocess
import sys

import numba
import numpy as np
import pytest

from credibly._core.jit import jit_compile


class InterruptingGenerator(np.random.Generator):
    """Sends SIGINT while Numba converts it, which is where Ctrl-C used to crash the process."""

    @property
    def bit_generator(self):
        signal.raise_signal(signal.SIGINT)
        return super().bit_generator


@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="There is no kernel.")
def test_kernel_sigint_during_argument_conversion_raises_keyboard_interrupt(rng):
    @jit_compile
    def draw_uniform(rng):
        return rng.random()

    draw_uniform(rng)
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            draw_uniform(InterruptingGenerator(np.random.PCG64()))
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    assert 0 <= draw_uniform(rng) < 1


def test_kernel_cache_is_reused_until_another_file_changes(tmp_path):
    header = "from credibly._core.jit import jit_compile\n"
    (tmp_path / "outer.py").write_text(
        f"{header}from inner import get_term\nfrom constants import OFFSET\n"
        "@jit_compile\ndef get_sum(): return get_term() + OFFSET"
    )

    def run_kernel(term, offset):
        (tmp_path / "inner.py").write_text(f"{header}@jit_compile\ndef get_term(): return {term}")
        (tmp_path / "constants.py").write_text(f"OFFSET = {offset}")
        script = "from outer import get_sum as f; print(f(), len(f.stats.cache_hits))"
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-B", "-c", script]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    actual = [run_kernel(*values) for values in [(1, 10), (1, 10), (2, 10), (2, 20)]]
    assert actual == [["11", "0"], ["11", "1"], ["12", "0"], ["22", "0"]]
