"""Turns a ModernBERT model's published weights into an 8-bit ONNX network, without torch."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

# Weights share a scale in blocks of this many, and are converted this many rows at a time.
_BLOCK = 128
_ROWS = 4096
_CONTRIBUTED = "com.microsoft"


def write_network(source: Path, network: Path, most_tokens: int) -> None:
    """From `config.json` and `model.safetensors`. The weights go in a file beside the network."""
    config = json.loads((source / "config.json").read_bytes())
    with (
        (source / "model.safetensors").open("rb") as published,
        network.with_suffix(".weights").open("wb") as converted,
    ):
        graph = _Graph(_Weights(published), converted, config)
        output = graph.encoder(most_tokens)
    inputs = [
        helper.make_tensor_value_info(name, TensorProto.INT64, [1, "tokens"])
        for name in ("input_ids", "attention_mask")
    ]
    outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "modernbert", inputs, outputs, graph.tensors),
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid(_CONTRIBUTED, 1)],
        # Not the library's own, which may be newer than the runtime reads.
        ir_version=8,
    )
    network.write_bytes(model.SerializeToString())


class _Weights:
    """A safetensors file of bfloat16, which is the upper half of a float32."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        self._start = file.tell()

    def shape(self, name: str) -> list[int]:
        return list(self._header[f"{name}.weight"]["shape"])

    def rows(self, name: str) -> Iterator[NDArray[np.float32]]:
        start, end = self._header[f"{name}.weight"]["data_offsets"]
        width = self.shape(name)[-1]
        step = 2 * width * _ROWS
        for offset in range(start, end, step):
            self._file.seek(self._start + offset)
            halves = np.frombuffer(self._file.read(min(step, end - offset)), "<u2")
            yield (halves.astype(np.uint32) << 16).view(np.float32).reshape(-1, width)


class _Graph:
    """Each method adds to the network, and returns the name of the value that it adds."""

    def __init__(self, weights: _Weights, converted: BinaryIO, config: Mapping[str, Any]) -> None:
        self._weights, self._converted, self._config = weights, converted, config
        self.nodes: list[onnx.NodeProto] = []
        self.tensors: list[TensorProto] = []

    def encoder(self, most_tokens: int) -> str:
        config = self._config
        counts = self._op("CumSum", "attention_mask", self._constant(1))
        positions = self._op("Sub", counts, self._constant(1))
        far = [positions, *self._rotary(config["global_rope_theta"], most_tokens)]
        near = [positions, *self._rotary(config["local_rope_theta"], most_tokens)]
        window = ["", "", self._window(positions)]
        state = self._norm(self._embeddings("embeddings.tok_embeddings"), "embeddings.norm")
        for number in range(config["num_hidden_layers"]):
            layer = f"layers.{number}"
            reach = (near, window) if number % config["global_attn_every_n_layers"] else (far, [])
            normed = self._norm(state, f"{layer}.attn_norm") if number else state
            state = self._op("Add", state, self._attention(normed, f"{layer}.attn", *reach))
            normed = self._norm(state, f"{layer}.mlp_norm")
            state = self._op("Add", state, self._feed_forward(normed, f"{layer}.mlp"))
        return self._norm(state, "final_norm")

    def _attention(self, state: str, name: str, rotary: list[str], mask: list[str]) -> str:
        heads = self._config["num_attention_heads"]
        query, key, value = self._split(self._linear(state, f"{name}.Wqkv"), 3)
        query, key = (self._contributed("RotaryEmbedding", part, *rotary) for part in (query, key))
        mixed = self._contributed("MultiHeadAttention", query, key, value, *mask, num_heads=heads)
        return self._linear(mixed, f"{name}.Wo")

    def _feed_forward(self, state: str, name: str) -> str:
        signal, gate = self._split(self._linear(state, f"{name}.Wi"), 2)
        silu = self._op("Mul", signal, self._op("Sigmoid", signal))
        return self._linear(self._op("Mul", silu, gate), f"{name}.Wo")

    def _rotary(self, base: float, most_tokens: int) -> list[str]:
        size = self._config["hidden_size"] // self._config["num_attention_heads"]
        angles = np.outer(np.arange(most_tokens), base ** (-np.arange(0, size, 2) / size))
        return [self._constant(wave(angles).astype(np.float32)) for wave in (np.cos, np.sin)]

    def _window(self, positions: str) -> str:
        """What is added to attention so that a token sees only those near it."""
        rows = self._op("Unsqueeze", positions, self._constant([1, 3]))
        distances = self._op("Abs", self._op("Sub", rows, positions))
        reach = self._constant(self._config["local_attention"] // 2)
        is_far = self._op("Greater", distances, reach)
        return self._op("Where", is_far, *map(self._constant, np.array([-1e9, 0], np.float32)))

    def _embeddings(self, name: str) -> str:
        table, scales = self._quantized(name, self._weights.shape(name)[1], np.int8, zero=0)
        rows = self._op("Cast", self._op("Gather", table, "input_ids"), to=TensorProto.FLOAT)
        return self._op("Mul", rows, self._op("Gather", scales, "input_ids"))

    def _linear(self, state: str, name: str) -> str:
        outputs, inputs = self._weights.shape(name)
        weights = self._quantized(name, _BLOCK, np.uint8, zero=128)
        # Level 4 multiplies in 8 bits too.
        layout = {"K": inputs, "N": outputs, "bits": 8, "block_size": _BLOCK, "accuracy_level": 4}
        return self._contributed("MatMulNBits", state, *weights, **layout)

    def _norm(self, state: str, name: str) -> str:
        gain = self._constant(next(self._weights.rows(name))[0])
        return self._op("LayerNormalization", state, gain, epsilon=self._config["norm_eps"])

    def _quantized(self, name: str, block: int, kind: type, zero: int) -> tuple[str, str]:
        """Writes a matrix at a byte a weight, and names it and its scales."""
        start, scales = self._converted.tell(), []
        for rows in self._weights.rows(name):
            blocks = rows.reshape(len(rows), -1, block)
            scales.append(np.maximum(np.abs(blocks).max(axis=2), 1e-12) / 127)
            levels = np.rint(blocks / scales[-1][..., None]) + zero
            self._converted.write(levels.astype(kind).tobytes())
        height, width = self._weights.shape(name)
        tensor = TensorProto(
            name=name,
            dims=[height, width] if block == width else [height, width // block, block],
            data_type=helper.np_dtype_to_tensor_dtype(np.dtype(kind)),
            data_location=TensorProto.EXTERNAL,
        )
        place = Path(self._converted.name).name, start, height * width
        for key, value in zip(("location", "offset", "length"), place, strict=True):
            tensor.external_data.add(key=key, value=str(value))
        self.tensors.append(tensor)
        return name, self._constant(np.concatenate(scales))

    def _constant(self, value: Any) -> str:
        name = f"constant{len(self.tensors)}"
        self.tensors.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def _split(self, state: str, parts: int) -> list[str]:
        names = [f"{state}.{part}" for part in range(parts)]
        self.nodes.append(helper.make_node("Split", [state], names, axis=-1))
        return names

    def _contributed(self, kind: str, *inputs: str, **attributes: Any) -> str:
        return self._op(kind, *inputs, domain=_CONTRIBUTED, **attributes)

    def _op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"{kind}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return name
