"""Token ids for MiniLM."""

import numpy as np

PARIS = [101, 1996, 3007, 1997, 2605, 2003, 3000, 1012, 102]


def batch_of(lengths):
    """Rows padded to the longest. A length of 0 is a row that is all padding."""
    rng, shape = np.random.default_rng(0), (len(lengths), max(lengths))
    mask = (np.arange(shape[1]) < np.array(lengths)[:, None]).astype(np.int64)
    ids, types = rng.integers(1000, 30522, shape) * mask, rng.integers(0, 2, shape)
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": types}
