"""The inputs that are made for a decoder from its signature."""

import numpy as np
import pytest
import tinsmith
from tinsmith.data.decoders import DecoderInputs


def signature(**ports):
    return [
        {"name": name.replace("__", "."), "dtype": dtype, "shape": shape}
        for name, (dtype, *shape) in ports.items()
    ]


def listed(feed):
    return {name: (array.dtype.name, array.tolist()) for name, array in feed.items()}


def test_a_step_has_the_types_and_ranks_of_the_signature():
    inputs = DecoderInputs(
        signature(
            input_ids=("int32", "b", "n"),
            attention_mask=("float32", "b", "past + n"),
            position_ids=("int64", "b", "n"),
            cache_position=("int64", "n"),
            use_cache_branch=("bool", 1),
            seqlens_k=("int32", "b"),
            total_sequence_length=("int32",),
            num_logits_to_keep=("int64",),
        )
    )
    assert listed(inputs.step([7, 8], past=3, logit_rows=1)) == {
        "input_ids": ("int32", [[7, 8]]),
        "attention_mask": ("float32", [[1] * 5]),
        "position_ids": ("int64", [[3, 4]]),
        "cache_position": ("int64", [3, 4]),
        "use_cache_branch": ("bool", [True]),
        "seqlens_k": ("int32", [4]),
        "total_sequence_length": ("int32", 5),
        "num_logits_to_keep": ("int64", 1),
    }
    start = inputs.step([[1, 2, 3], [4, 5, 6]])
    assert start["seqlens_k"].tolist() == [2, 2]
    assert start["position_ids"].tolist() == [[0, 1, 2]] * 2
    assert not start["use_cache_branch"].any()


@pytest.mark.parametrize(
    ("port", "expected"),
    [
        (("int64", 1, 5), [[1, 1, 1, 0, 0]]),
        (("bool", "b", 1, "n", "t"), [[[[1, 1, 0], [1, 1, 1]]]]),
        (("float16", "b", 1, "n", "t"), [[[[0, 0, -65504], [0, 0, 0]]]]),
    ],
)
def test_masks_hide_what_comes_later(port, expected):
    inputs = DecoderInputs(signature(input_ids=("int64", "b", "n"), attention_mask=port))
    np.testing.assert_array_equal(inputs.step([5, 6], past=1)["attention_mask"], expected)


@pytest.mark.parametrize(
    ("shape", "empty"),
    [
        (["b", 3, "past_sequence_length", 8], (2, 3, 0, 8)),
        ([2, "b", 3, "p", 8], (2, 2, 3, 0, 8)),
        (["batch", 8, "p"], (2, 8, 0)),
        (["b", 3, 16, 8], (2, 3, 16, 8)),
    ],
)
def test_pasts_are_empty_along_the_tokens(shape, empty):
    inputs = DecoderInputs(signature(input_ids=("int64", "b", "n"), past__0=("float32", *shape)))
    assert inputs.first([[1], [2]])["past.0"].shape == empty


def test_inputs_that_do_not_follow_from_the_tokens_are_named():
    ports = signature(encoder_hidden_states=("float32", "b", "m", 8), memory=("float32", "p", 8))
    inputs = DecoderInputs(ports, states=["memory"])
    assert (inputs.others, inputs.pasts) == (["encoder_hidden_states"], ["memory"])
    with pytest.raises(tinsmith.Error, match="no input takes token ids"):
        inputs.step([1])
