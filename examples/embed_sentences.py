"""Embeds sentences with all-MiniLM-L6-v2, and finds the nearest neighbour of each.

pip install huggingface_hub tokenizers
python examples/embed_sentences.py [SENTENCE...]
"""

import sys

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

import spotweld

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "A man is playing the guitar.",
    "The central bank raised interest rates.",
    "Someone performs a song on a stringed instrument.",
    "Borrowing money has become more expensive.",
]


def embed(sentences: list[str]) -> NDArray[np.float32]:
    """Unit vectors: the mean of each sentence's tokens."""
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(256)
    model = spotweld.load(hf_hub_download(REPOSITORY, "onnx/model.onnx"))

    encoded = tokenizer.encode_batch(sentences)
    ids = np.array([each.ids for each in encoded])
    mask = np.array([each.attention_mask for each in encoded])
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    sums = model.run(inputs)["last_hidden_state"].sum(axis=1, where=mask[..., None] == 1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


if __name__ == "__main__":
    sentences = sys.argv[1:] or SENTENCES
    if len(sentences) < 2:
        sys.exit("Give at least two sentences.")
    vectors = embed(sentences)
    similarities = vectors @ vectors.T
    np.fill_diagonal(similarities, -np.inf)
    for sentence, row in zip(sentences, similarities):
        print(f"{row.max():.2f}  {sentence}  ~  {sentences[row.argmax()]}")
