import pickle
from collections import Counter

import numpy as np
import pytest
import torch

from rlx.run.ranks.messages import as_message, from_message
from rlx.store.tensor_files import fingerprint


@pytest.mark.parametrize(
    "value",
    [
        ("train_until", (float("inf"), None, [True, 2**70], {("a", 1): "é"})),
        {"seen": Counter(a=2), "rows": np.arange(6, dtype=np.uint16).reshape(2, 3).T},
        [torch.eye(2)[1], {"half": torch.ones(2).bfloat16(), "one": np.float32(0.1)}],
    ],
    ids=["plain", "arrays", "tensors"],
)
def test_a_message_arrives_as_it_was_sent(value):
    arrived = from_message(as_message(value))
    assert repr(arrived) == repr(value)
    assert fingerprint(arrived) == fingerprint(value)


def test_opening_a_message_calls_nothing():
    for message in pickle.dumps(print), pickle.dumps((b"", pickle.dumps(print))):
        with pytest.raises(pickle.UnpicklingError, match=r"names builtins\.print"):
            from_message(message)
