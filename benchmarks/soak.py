"""Many clients send good, bad and abandoned requests to a service on loopback.

    python benchmarks/soak.py [--clients 64] [--seconds 300] [--model default]

Prints a Markdown table. Fails on a 500, a wrong answer, growing memory or a slow /health.
"""

import argparse
import asyncio
import base64
import json
import random
import statistics
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx
import psutil

from serving import service, unseen

IMAGES = Path(__file__).parents[1] / "examples/images"
SUPPORT = [
    {"label": path.parent.name, "image": base64.b64encode(path.read_bytes()).decode()}
    for path in sorted(IMAGES.glob("support/*/*.jpg"))
]
QUERIES = [path.read_bytes() for path in sorted(IMAGES.glob("queries/*.jpg"))]
TLS = httpx.create_ssl_context()  # unused, but each client would take long to make its own
EPISODE, SAVED = "/episodes/predict", "/classifiers/soak/predict"
BAD = [
    (422, json.dumps({"support": SUPPORT, "queries": [unseen(QUERIES[0][:200])]}).encode()),
    (422, json.dumps({"suport": SUPPORT, "queries": []}).encode()),
    (422, json.dumps({"support": SUPPORT, "queries": ["photo.jpg"]}).encode()),
    (422, b"[" * 100_000),
    (400, json.dumps({"support": SUPPORT}).encode()[:-9]),
    (415, QUERIES[0]),
]


class Clients:
    def __init__(self, url: str) -> None:
        self.url = httpx.URL(url)
        self.counts: Counter[str] = Counter()
        httpx.put(f"{url}/classifiers/soak", json={"support": SUPPORT}, timeout=600)
        body = {"support": SUPPORT, "queries": [unseen(query) for query in QUERIES]}
        self.right = httpx.post(url + EPISODE, json=body, timeout=600).json()["predictions"]

    async def run(self, clients: int, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        await asyncio.gather(*(self.client(random.Random(n), deadline) for n in range(clients)))

    async def client(self, rng: random.Random, deadline: float) -> None:
        async with httpx.AsyncClient(base_url=self.url, timeout=600, verify=TLS) as http:
            while time.monotonic() < deadline:
                [act] = rng.choices([self.good, self.bad, self.abandoned], [70, 15, 15])
                try:
                    self.counts[await act(http, rng)] += 1
                except httpx.TransportError:
                    self.counts["failed"] += 1

    async def good(self, http: httpx.AsyncClient, rng: random.Random) -> str:
        asked = rng.choices(range(len(QUERIES)), k=rng.choice([1, 1, 1, 4, 16]))
        body: dict[str, Any] = {"queries": [unseen(QUERIES[index]) for index in asked]}
        route = rng.choice([EPISODE, SAVED])
        if route == EPISODE:
            body["support"] = SUPPORT
        reply = await http.post(route, json=body)
        if reply.status_code != 200:
            return await self.unexpected(reply)
        errors = [
            abs(prediction["probabilities"][label] - probability)
            for index, prediction in zip(asked, reply.json()["predictions"], strict=True)
            for label, probability in self.right[index]["probabilities"].items()
        ]
        return "answered" if max(errors) <= 0.001 else "wrong"

    async def bad(self, http: httpx.AsyncClient, rng: random.Random) -> str:
        status, body = rng.choice(BAD)
        reply = await http.post(EPISODE, content=body)
        return "refused" if reply.status_code == status else await self.unexpected(reply)

    async def abandoned(self, _: httpx.AsyncClient, rng: random.Random) -> str:
        """Hang up in the middle of the upload, or soon after it."""
        queries = [unseen(rng.choice(QUERIES)) for _ in range(50)]
        body = json.dumps({"support": SUPPORT, "queries": queries}).encode()
        head = f"POST {EPISODE} HTTP/1.1\r\nHost: soak\r\nContent-Length: {len(body)}\r\n\r\n"
        _reader, writer = await asyncio.open_connection(self.url.host, self.url.port)
        writer.write(head.encode() + body[: rng.choice([len(body) // 2, len(body)])])
        await asyncio.sleep(rng.uniform(0, 0.5))
        writer.close()
        with suppress(ConnectionError):
            await writer.wait_closed()
        return "abandoned"

    async def unexpected(self, reply: httpx.Response) -> str:
        if reply.status_code == 503:
            await asyncio.sleep(int(reply.headers["retry-after"]))
            return "overloaded"
        return "failed" if reply.is_server_error else "wrong"


def watch(url: str, pid: int, seconds: float) -> tuple[list[float], list[float]]:
    """Milliseconds that /health takes, and resident megabytes, ten times a second."""
    latencies, sizes, deadline = [], [], time.monotonic() + seconds
    with httpx.Client(timeout=60) as http:
        while time.monotonic() < deadline:
            latencies.append(http.get(f"{url}/health").raise_for_status().elapsed.total_seconds())
            sizes.append(psutil.Process(pid).memory_info().rss / 1e6)
            time.sleep(0.1)
    return [1000 * latency for latency in latencies], sizes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--model", default="default")
    args = parser.parse_args()

    # The watcher has a process to itself, so that it never waits on the clients' event loop.
    with service(args.model) as (url, process), ProcessPoolExecutor(1) as pool:
        clients = Clients(url)
        watching = pool.submit(watch, url, process.pid, args.seconds)
        asyncio.run(clients.run(args.clients, args.seconds))
        latencies, sizes = watching.result()
        crashes = 'status="500"' in httpx.get(f"{url}/metrics").text  # abandoned requests too

    counts, fifth = clients.counts, len(sizes) // 5
    memory = [statistics.median(sizes[n * fifth : (n + 1) * fifth]) for n in range(5)]
    percentiles = statistics.quantiles(latencies, n=100, method="inclusive")
    print(f"| {args.clients} clients, {args.seconds:.0f} s, `{args.model}` | |\n|---|---|")
    for name, value in {
        "Good requests answered": counts["answered"],
        "Bad requests refused": counts["refused"],
        "Requests abandoned": counts["abandoned"],
        "Overloaded (503)": counts["overloaded"],
        "Failed (500, or a lost connection)": counts["failed"],
        "Wrong answers": counts["wrong"],
        "`/health`, median and 99th percentile": f"{percentiles[49]:.0f}, {percentiles[98]:.0f} ms",
        "Resident memory, by fifth of the run": ", ".join(f"{m:.0f}" for m in memory) + " MB",
    }.items():
        print(f"| {name} | {value} |")
    growing = memory[-1] > 1.1 * memory[-3]
    if crashes or counts["failed"] or counts["wrong"] or growing or percentiles[98] > 250:
        sys.exit("The soak failed.")


if __name__ == "__main__":
    main()
