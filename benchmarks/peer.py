"""What a user would write instead: a model from `transformers`, and a scikit-learn probe.

As a script it classifies its third argument by the first two, to time a cold start.
"""

import io
import sys
from functools import cached_property
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from PIL import Image
from sklearn.linear_model import LogisticRegression
from torch.nn.functional import normalize
from transformers import AutoImageProcessor, AutoModel, AutoTokenizer


def probe(features, labels):
    return LogisticRegression(C=1000, max_iter=1000, class_weight="balanced").fit(features, labels)


def download(repository, revision, *, offline=False):
    files = ["*.json", "*.safetensors"]
    return snapshot_download(
        repository, revision=revision, allow_patterns=files, local_files_only=offline
    )


class Peer:
    """DINOv2-small in float32, with its own image processor."""

    repository, revision = "facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"

    def __init__(self, *, offline=False):
        self.folder = download(self.repository, self.revision, offline=offline)
        self.processor = AutoImageProcessor.from_pretrained(self.folder)
        self.model = AutoModel.from_pretrained(self.folder).eval()
        self.tower = getattr(self.model, "vision_model", self.model)

    @torch.inference_mode()
    def embed(self, files):
        features = []
        for start in range(0, len(files), 8):
            batch = [Image.open(io.BytesIO(f)).convert("RGB") for f in files[start : start + 8]]
            features.append(self.tower(**self.processor(batch, return_tensors="pt")).pooler_output)
        return normalize(torch.cat(features)).numpy()

    def fit(self, support):
        labels, files = zip(*support, strict=True)
        self.probe = probe(self.embed(files), labels)
        return self

    def predict(self, queries):
        return self.probe.predict_proba(self.embed(queries))


class SiglipPeer(Peer):
    repository = "google/siglip2-base-patch16-224"
    revision = "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"

    @cached_property
    def tokenizer(self):
        return AutoTokenizer.from_pretrained(self.folder)

    @torch.inference_mode()
    def read(self, name):
        """A class's weights: times an image's features, they give SigLIP's own logit."""
        words = name.lower().replace("_", " ").replace("-", " ")
        padded = {"padding": "max_length", "max_length": 64, "truncation": True}
        ids = self.tokenizer(
            f"this is a photo of {words}.", **padded, return_tensors="pt"
        ).input_ids
        (vector,) = normalize(self.model.text_model(ids).pooler_output)
        return (vector * self.model.logit_scale.exp()).numpy()


if __name__ == "__main__":
    first, second, query = (Path(name).read_bytes() for name in sys.argv[1:])
    print(Peer(offline=True).fit([("a", first), ("b", second)]).predict([query]), flush=True)
