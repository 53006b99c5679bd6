"""Start the service, classify the example images through the client, and stop."""

import socket
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn

from samovar_client import Prediction, SamovarClient
from samovar_server import Settings, create_app

IMAGES = Path(__file__).parent / "images"


@contextmanager
def service() -> Iterator[str]:
    """What `samovar serve` runs, but on a free port and with a database that is thrown away."""
    with tempfile.TemporaryDirectory() as folder:
        app = create_app(Settings(database=f"sqlite:///{folder}/classifiers.db"))
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
        listener = socket.create_server(("127.0.0.1", 0))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def verdict(prediction: Prediction) -> str:
    if prediction.unknown:
        return f"none of these (novelty {prediction.novelty:.2f})"
    return " or ".join(
        f"{label} {probability:.0%} ±{100 * prediction.std[label]:.0f}"
        for label, probability in prediction.probabilities.items()
        if probability >= 0.1
    )


def main() -> None:
    with service() as url, SamovarClient(url) as client:
        result = client.classify(IMAGES / "support", IMAGES / "queries")

    print(f"From five drawings of each of {', '.join(result.labels)}, in {IMAGES}:\n")
    for prediction in result.predictions:
        print(f"  {Path(str(prediction.id)).name:12} {verdict(prediction)}")
    for warning in result.warnings:
        print(f"\nWarning: {warning}")
    print("\nTry your own images: samovar classify SUPPORT_DIR QUERY...")


if __name__ == "__main__":
    main()
