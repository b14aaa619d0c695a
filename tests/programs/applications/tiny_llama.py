"""tiny_llama.py FILE: writes a small Llama model in GGUF 3. The emulator computes nothing, so all weights are zero."""

import math
import struct
import sys

WIDTH, HIDDEN, LAYERS, HEADS, KEY_HEADS, VOCABULARY = 512, 1024, 8, 8, 4, 512
ALIGNMENT = 32
# A tensor type's number, and the bytes that 32 weights take.
F32, Q4_0 = (0, 128), (2, 18)

METADATA = {
    "general.architecture": "llama",
    "tokenizer.ggml.model": "none",
    "llama.vocab_size": VOCABULARY,
    "llama.context_length": 2048,
    "llama.embedding_length": WIDTH,
    "llama.feed_forward_length": HIDDEN,
    "llama.block_count": LAYERS,
    "llama.attention.head_count": HEADS,
    "llama.attention.head_count_kv": KEY_HEADS,
    "llama.attention.layer_norm_rms_epsilon": 1e-5,
}
LAYER_SHAPES = {
    "attn_norm": [WIDTH],
    "attn_q": [WIDTH, WIDTH],
    "attn_k": [WIDTH, WIDTH * KEY_HEADS // HEADS],
    "attn_v": [WIDTH, WIDTH * KEY_HEADS // HEADS],
    "attn_output": [WIDTH, WIDTH],
    "ffn_norm": [WIDTH],
    "ffn_gate": [WIDTH, HIDDEN],
    "ffn_up": [WIDTH, HIDDEN],
    "ffn_down": [HIDDEN, WIDTH],
}
SHAPES = {"token_embd": [WIDTH, VOCABULARY], "output_norm": [WIDTH], "output": [WIDTH, VOCABULARY]} | {
    f"blk.{layer}.{name}": shape for layer in range(LAYERS) for name, shape in LAYER_SHAPES.items()
}


def text(string):
    return struct.pack("<Q", len(string)) + string.encode()


def typed(value):
    if isinstance(value, str):
        return struct.pack("<I", 8) + text(value)
    return struct.pack("<II", 4, value) if isinstance(value, int) else struct.pack("<If", 6, value)


def aligned(size):
    return math.ceil(size / ALIGNMENT) * ALIGNMENT


header = b"GGUF" + struct.pack("<IQQ", 3, len(SHAPES), len(METADATA))
header += b"".join(text(key) + typed(value) for key, value in METADATA.items())
offset = 0
for name, shape in SHAPES.items():
    type_number, block_bytes = F32 if len(shape) == 1 else Q4_0
    header += text(f"{name}.weight") + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, type_number, offset)
    offset += aligned(math.prod(shape) // 32 * block_bytes)

with open(sys.argv[1], "wb") as model:
    model.write(header)
    model.truncate(aligned(len(header)) + offset)
