"""Writes the real embeddings that `references` reads: python -m benchmarks.embed data/embeddings.npz

It needs `pip install transformers`, and Debian's packages wordnet-base and dataset-fashion-mnist.
It downloads two pretrained models from Hugging Face.
"""

import gzip
import sys
from pathlib import Path

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from transformers import AutoModel, AutoTokenizer


def definitions(n):
    """Definitions of nouns in WordNet 3.0, and the topic under which its authors filed each."""
    lines = [line for line in Path("/usr/share/wordnet/data.noun").read_text().splitlines() if line[0] != " "]
    topics = {line.partition("| ")[2].split(";")[0].strip(): int(line.split()[1]) for line in lines}
    texts = np.random.default_rng(0).permutation(sorted(topics))[:n].tolist()
    return texts, np.array([topics[text] for text in texts])


def embed_texts(texts, name="sentence-transformers/all-MiniLM-L6-v2"):
    tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name)
    found = np.empty((len(texts), 384), np.float32)
    by_length = np.argsort([len(tokens) for tokens in tokenizer(texts)["input_ids"]])  # for less padding
    for rows in np.array_split(by_length, len(texts) // 100):
        tokens = tokenizer([texts[k] for k in rows], padding=True, return_tensors="pt")
        sums = (model(**tokens).last_hidden_state * tokens["attention_mask"][..., None]).sum(dim=1)
        found[rows] = torch.nn.functional.normalize(sums).numpy()
    return found


def fashion(kind, offset):
    path = Path("/usr/share/datasets/fashion-mnist", f"train-{kind}-ubyte.gz")
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=offset)


def embed_images(images, name="facebook/dinov2-small"):
    model, found = AutoModel.from_pretrained(name), []
    for chunk in torch.tensor(images, dtype=torch.float32).split(100):
        pixels = torch.nn.functional.interpolate(chunk[:, None], 56, mode="bilinear").expand(-1, 3, -1, -1)
        found.append(model((pixels - 0.45) / 0.225).pooler_output.numpy())
    return np.concatenate(found)


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    texts, topics = definitions(40_000)
    images, classes = fashion("images-idx3", 16).reshape(-1, 28, 28) / 255, fashion("labels-idx1", 8)
    np.savez(
        sys.argv[1],
        text=embed_texts(texts),
        topic=topics,
        image=embed_images(images[:20_000]),
        clothing=classes[:20_000],
        blurred=embed_images(gaussian_filter(images[20_000:24_000], (0, 0.4, 0.4))),
    )
