"""Work spread over the cores."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from a3e.models.embedded.cores import spread


@pytest.fixture
def three_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


def test_pieces_run_side_by_side_on_one_thread_each(three_threads):
    together = threading.Barrier(3, timeout=30)

    def work(piece):
        together.wait()
        return piece, torch.get_num_threads()

    assert spread(work, "abc") == [("a", 1), ("b", 1), ("c", 1)]


def test_the_callers_threads_keep_their_count(three_threads):
    spread(str, range(4))

    assert spread(lambda _: torch.get_num_threads(), ["alone"]) == [3]
    with ThreadPoolExecutor(1) as later:
        assert later.submit(torch.get_num_threads).result() == 3
