"""Class names and descriptions, as vectors in the space of SigLIP's pooled image feature."""

import threading
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from sentencepiece import SentencePieceProcessor

from samovar_model.backbones import runtime
from samovar_model.backbones.base import Backbone
from samovar_model.backbones.hub import Weights
from samovar_model.heads.base import Floats

TOKEN_TABLE = "text_model.embeddings.token_embedding.weight"


def plain(text: str) -> str:
    """`Golden_Retriever.` as the captions that SigLIP learned from have it: `golden retriever`."""
    text = unicodedata.normalize("NFC", text).lower().replace("_", " ").replace("-", " ")
    return " ".join(text.split()).rstrip(".")


class TextEncoder:
    """It loads at the first text. Its token table, 786 MB, stays on disk."""

    def __init__(
        self,
        graph: Path,
        provider: runtime.Provider,
        tokenizer: Path,
        weights: Weights,
        prompt: str,
    ) -> None:
        self._graph, self._provider, self._tokenizer = graph, provider, tokenizer
        self._weights, self._prompt = weights, prompt
        self._lock = threading.Lock()
        self._loaded: tuple[runtime.Session, SentencePieceProcessor] | None = None

    def __call__(self, text: str) -> Floats:
        """A unit vector (D,). Of a long text, the start is read."""
        session, tokenizer = self._load()
        words = self.tokens(text)[: self.most_tokens]
        padding = [tokenizer.pad_id()] * (self.most_tokens - len(words))  # as in training
        tokens = self._weights.rows(TOKEN_TABLE, [*words, tokenizer.eos_id(), *padding])
        return runtime.run(session, tokens=tokens[None]).flatten()

    @property
    def most_tokens(self) -> int:
        """Of a caption. One more marks its end."""
        session, _ = self._load()
        return int(session.get_inputs()[0].shape[1]) - 1

    def tokens(self, text: str) -> list[int]:
        """Those of the text's whole caption."""
        _, tokenizer = self._load()
        caption = self._prompt.replace("{}", plain(text))
        return list(tokenizer.encode(caption.encode(errors="replace")))

    def _load(self) -> tuple[runtime.Session, SentencePieceProcessor]:
        with self._lock:
            if self._loaded is None:
                self._loaded = (
                    runtime.open_session(self._graph, self._provider),
                    SentencePieceProcessor(model_proto=self._tokenizer.read_bytes()),
                )
            return self._loaded


@dataclass(frozen=True)
class ReadingBackbone(Backbone):
    encoder: TextEncoder

    reads_text: ClassVar[bool] = True

    def embed_text(self, text: str) -> Floats:
        return self.encoder(text)

    def reads_all_of(self, text: str) -> bool:
        return len(self.encoder.tokens(text)) <= self.encoder.most_tokens
