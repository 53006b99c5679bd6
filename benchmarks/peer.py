"""What a user would write instead: DINOv2-small from `transformers`, and a scikit-learn probe.

As a script it classifies its third argument by the first two, to time a cold start.
"""

import io
import sys
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from PIL import Image
from sklearn.linear_model import LogisticRegression
from transformers import AutoImageProcessor, AutoModel

REPOSITORY, REVISION = "facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"


class Peer:
    def __init__(self, *, offline=False):
        folder = snapshot_download(
            REPOSITORY,
            revision=REVISION,
            allow_patterns=["*.json", "*.safetensors"],
            local_files_only=offline,
        )
        self.processor = AutoImageProcessor.from_pretrained(folder)
        self.model = AutoModel.from_pretrained(folder).eval()

    @torch.inference_mode()
    def embed(self, files):
        features = []
        for start in range(0, len(files), 8):
            batch = [Image.open(io.BytesIO(f)).convert("RGB") for f in files[start : start + 8]]
            features.append(self.model(**self.processor(batch, return_tensors="pt")).pooler_output)
        return torch.nn.functional.normalize(torch.cat(features)).numpy()

    def fit(self, support):
        labels, files = zip(*support, strict=True)
        self.probe = LogisticRegression(C=1000, max_iter=1000).fit(self.embed(files), labels)
        return self

    def predict(self, queries):
        return self.probe.predict_proba(self.embed(queries))


if __name__ == "__main__":
    first, second, query = (Path(name).read_bytes() for name in sys.argv[1:])
    print(Peer(offline=True).fit([("a", first), ("b", second)]).predict([query]), flush=True)
