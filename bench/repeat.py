"""Fill a GGUF model with copies of its first layers: as much work as the whole, but no sense."""

import re
from pathlib import Path

import gguf
import numpy as np


def repeat_layers(source: Path, target: Path, layers: int) -> None:
    reader = gguf.GGUFReader(source)
    writer = gguf.GGUFWriter(target, reader.fields["general.architecture"].contents())
    for key, field in reader.fields.items():
        if not key.startswith("GGUF.") and key != "general.architecture":
            element_type = field.types[1] if len(field.types) > 1 else None
            writer.add_key_value(key, field.contents(), field.types[0], element_type)

    tensors = {tensor.name: tensor for tensor in reader.tensors}
    for name in tensors:
        original = tensors[re.sub(r"\d+", lambda layer: str(int(layer[0]) % layers), name)]
        writer.add_tensor(name, np.asarray(original.data), raw_dtype=original.tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
