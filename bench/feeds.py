"""Inputs for the models whose signatures do not say what is valid."""

import numpy as np
from tinsmith._arrays import Array
from tinsmith._samples import Feed, Sizes

# "The kettle was made of tin, and it sang when the water boiled."
_PHONEMES = bytes.fromhex(
    "293b0317783d5c3b1803236626031978124a110366220320784a1a0803271a"
    "11034a20031f78272c03233d1a03293b032378367a5c3c030f78364a18110a"
)


def _normal(*shape: int) -> Array:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def _ids(limit: int, *shape: int) -> Array:
    return np.random.default_rng(shape).integers(1, limit, shape)


def whisper_encoder(sizes: Sizes) -> Feed:
    return {"input_features": _normal(sizes["batch"], 80, 3000)}


def whisper_decoder(sizes: Sizes) -> Feed:
    """Without a past, it takes its other branch, which computes the encoder's keys and values."""
    batch, past = sizes["batch"], sizes["past"]
    lengths = {"decoder": past, "encoder": 1500 if past else 0}
    return {
        "input_ids": _ids(50_000, batch, sizes["length"]),
        "encoder_hidden_states": _normal(batch, 1500, 384),
        "use_cache_branch": np.array([past > 0]),
    } | {
        f"past_key_values.{layer}.{side}.{part}": x
        for side, length in lengths.items()
        for layer, both in enumerate(_normal(4, 2, batch, 6, length, 64))
        for part, x in zip(("key", "value"), both, strict=True)
    }


def distilgpt2(sizes: Sizes) -> Feed:
    batch, length, past = sizes["batch"], sizes["length"], sizes["past"]
    return {
        "input_ids": _ids(50_000, batch, length),
        "attention_mask": np.ones((batch, past + length), np.int64),
        "position_ids": np.tile(np.arange(past, past + length), (batch, 1)),
    } | {
        f"past.{layer}.{part}": x
        for layer, both in enumerate(_normal(6, 2, batch, 12, past, 64))
        for part, x in zip(("key", "value"), both, strict=True)
    }


def photos(sizes: Sizes) -> Feed:
    shape = (sizes["batch"], 3, sizes["height"], sizes["width"])
    return {"images": np.random.default_rng(shape).random(shape, np.float32)}


def piper(sizes: Sizes) -> Feed:
    """As Piper's front end writes it, with marks at the ends and a 0 after each. No noise."""
    ids = [x for phoneme in (1, *_PHONEMES[: sizes["phonemes"]]) for x in (phoneme, 0)] + [2]
    return {
        "input": np.array([ids]),
        "input_lengths": np.array([len(ids)]),
        "scales": np.array([0, 1, 0], np.float32),
    }


def silero(sizes: Sizes) -> Feed:
    """A chunk is 36 ms long, with its context."""
    batch, rate = sizes["batch"], sizes["rate"]
    return {
        "input": _normal(batch, rate * 36 // 1000) / 10,
        "state": _normal(2, batch, 128) / 10,
        "sr": np.array(rate),
    }


def silero_sequence(sizes: Sizes) -> Feed:
    h, c = _normal(2, 1, 1, 128) / 10
    return {"input": _normal(sizes["chunks"], 576) / 10, "h": h, "c": c}


def magika(sizes: Sizes) -> Feed:
    return {"bytes": _ids(257, sizes["batch"], 2048).astype(np.int32)}


def text_images(sizes: Sizes) -> Feed:
    """Dark strokes in lines on a light page, since a detector finds nothing in noise."""
    batch, height, width = sizes["batch"], sizes["height"], sizes["width"]
    strokes = _normal(batch, 1, height // 8, width // 2).repeat(8, 2).repeat(2, 3) > 0.3
    in_line = (np.arange(height) % 48 // 16 == 1)[:, None]
    return {"x": np.where(strokes & in_line, -1, 1).repeat(3, 1).astype(np.float32)}
