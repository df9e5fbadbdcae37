import os
import pickle
import random

import numpy as np
import pytest

from unswayed.errors import ModelError
from unswayed.unlearning.contest.pickles import read_pickled_dict

STATE = {
    "version": 1,
    "name": "wörd",
    "nested": {"list": [1, 2.5, None, True], 3: (b"x", -(2**70))},
    "weights": np.linspace(-1, 1, 6),
    "narrow": np.arange(6, dtype=">f4"),
    "columns": np.asfortranarray(np.arange(6).reshape(2, 3)),
    "strided": np.arange(8.0)[::2],
    "bias": np.float64(0.25),
    "mask": np.array([True, False]),
}


def read(tmp_path, content):
    (tmp_path / "state.pkl").write_bytes(content)
    return read_pickled_dict(tmp_path / "state.pkl")


@pytest.mark.parametrize("protocol", [3, 4, 5])
def test_plain_states_read_as_pickle_reads_them(tmp_path, protocol):
    state = read(tmp_path, pickle.dumps(STATE, protocol))
    np.testing.assert_equal(state, STATE)
    assert state["mask"].dtype == bool


def test_files_from_numpy_1_are_read(tmp_path):
    content = pickle.dumps(STATE, 3).replace(b"numpy._core", b"numpy.core")
    np.testing.assert_equal(read(tmp_path, content), STATE)


class Calls:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize("protocol", range(6))
def test_any_other_callable_is_refused_and_not_run(tmp_path, protocol):
    marker = tmp_path / "ran"
    for call in (Calls(os.mkdir, (str(marker),)), Calls(np.save, (str(marker), 1))):
        with pytest.raises(ModelError, match=r"state\.pkl was refused, and nothing in it was run"):
            read(tmp_path, pickle.dumps({"weights": call}, protocol))
    assert [path.name for path in tmp_path.iterdir()] == ["state.pkl"]


@pytest.mark.parametrize(
    "value", [np.array([None]), np.array(["text"]), Calls(np.ndarray, ((10**12,),)), {1}], ids=range(4)
)
def test_numpys_own_builders_make_only_small_numeric_arrays(tmp_path, value):
    with pytest.raises(ModelError):
        read(tmp_path, pickle.dumps({"weights": value}))


def test_a_huge_memo_index_and_a_self_similar_key_cost_nothing(tmp_path):
    assert read(tmp_path, b"\x80\x04}r\xff\xff\xff\x7f.") == {}
    with pytest.raises(ModelError, match="key"):
        read(tmp_path, b"\x80\x04})" + b"q\x00h\x00\x86" * 80 + b"Ns.")


def test_fuzzed_files_give_a_dict_or_a_clear_error(tmp_path):
    rng, refused = random.Random(0), 0
    for trial in range(1500):
        content = bytearray(pickle.dumps(STATE, 3 + trial % 3))
        for _ in range(rng.randint(1, 3)):
            at, other = rng.randrange(len(content)), rng.randrange(len(content))
            content[at : at + rng.randrange(3)] = rng.choice(
                [b"", rng.randbytes(1), content[other : other + 9]]
            )
        try:
            assert isinstance(read(tmp_path, content), dict)
        except ModelError:
            refused += 1
    assert 500 < refused < 1500
