"""Opening a model's network, from a packed copy where there can be one.

The copy is optimised already, and its weights are mapped from the file. So it opens five times as
fast, and all processes share one set of weights. It gives the same numbers.
"""

import os
import platform
import shutil
import zlib
from functools import partial
from hashlib import blake2b
from pathlib import Path
from typing import Any

from backstory.embedding.model_files import ModelFiles, assets_folder, make_once

_PACKING = {
    "session.optimized_model_external_initializers_file_name": "weights.bin",
    "session.optimized_model_external_initializers_min_size_in_bytes": "4096",
    # Used only where they equal what this processor needs, so machines can share a home folder.
    "session.save_external_prepacked_constant_initializers": "1",
}


def open_network(files: ModelFiles) -> tuple[Any, str]:
    """A session of onnxruntime, and the fingerprint that tells this model from any other."""
    # Read when the library is imported; it reports usage unless this is set.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    if files.is_lasting:
        status = files.network.stat()
        source = (str(files.network), status.st_size, status.st_mtime_ns, platform.machine())
        key = blake2b(ascii(source).encode(), digest_size=6).hexdigest()
        packed = assets_folder() / f"packed-{onnxruntime.__version__}-{key}"
        try:
            if not packed.is_dir():
                make_once(packed, partial(_pack, files))
            return _open_packed(packed)
        except Exception:  # such as a full or read-only disk; onnxruntime has no base class
            shutil.rmtree(packed, ignore_errors=True)
    return _session(files.network, "ORT_ENABLE_ALL"), _fingerprint(files)


def _pack(files: ModelFiles, folder: Path) -> None:
    # The highest level would tie the copy to this processor.
    _session(files.network, "ORT_ENABLE_EXTENDED", save_as=folder / "network.onnx")
    (folder / "fingerprint").write_text(_fingerprint(files), "ascii")


def _open_packed(folder: Path) -> tuple[Any, str]:
    fingerprint = (folder / "fingerprint").read_text("ascii")
    return _session(folder / "network.onnx", "ORT_DISABLE_ALL"), fingerprint


def _session(network: Path, optimisation: str, save_as: Path | None = None) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, optimisation)
    # Callers run one text a core, which is faster than sharing cores within a text.
    options.intra_op_num_threads = 1
    # Both would keep, for good, as much memory as the longest text needed.
    options.enable_mem_pattern = options.enable_cpu_mem_arena = False
    options.log_severity_level = 4
    if save_as:
        options.optimized_model_filepath = str(save_as)
        for name, value in _PACKING.items():
            options.add_session_config_entry(name, value)
    return onnxruntime.InferenceSession(str(network), options, providers=["CPUExecutionProvider"])


def _fingerprint(files: ModelFiles) -> str:
    if files.fingerprint:
        return files.fingerprint
    checksum = 0
    with files.network.open("rb") as network:
        while block := network.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
        return f"{network.tell()}-{checksum:08x}"
