import json
import shutil
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from samovar_model.errors import InferenceError

URL = "/episodes/predict"


def metric(url, name, **labels):
    families = text_string_to_metric_families(httpx.get(f"{url}/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


def before_embedding(app, hook):
    """Have the app's real predictor call `hook(cancelled)` first."""
    predictor = app.state.service.predictor
    embed = predictor.embed
    predictor.embed = lambda images, cancelled: (
        hook(cancelled),
        embed(images, cancelled=cancelled),
    )[1]


def test_overload_is_refused_while_health_answers(
    make_app, serve_app, episode, refusal, wait_until
):
    app, gate = make_app(max_requests=2), threading.Event()
    before_embedding(app, lambda _: gate.wait(60))
    with serve_app(app) as url, ThreadPoolExecutor() as pool:
        held = [pool.submit(httpx.post, url + URL, json=episode, timeout=60) for _ in range(2)]
        wait_until(lambda: metric(url, "samovar_requests_admitted") == 2)
        refused, health = httpx.post(url + URL, json=episode), httpx.get(f"{url}/health")
        gate.set()
        assert [reply.result().status_code for reply in held] == [200, 200]
    assert refusal(refused, 503, "overloaded")["limit"] == 2
    assert refused.headers["retry-after"] == "1"
    assert health.json() == {"status": "ok"}


def test_work_for_a_client_that_has_gone_is_dropped(make_app, serve_app, episode, wait_until):
    app = make_app()
    before_embedding(app, lambda cancelled: cancelled.wait(60))
    with serve_app(app) as url:
        with pytest.raises(httpx.ReadTimeout):
            httpx.post(url + URL, json=episode, timeout=httpx.Timeout(60, read=0.3))
        wait_until(lambda: metric(url, "samovar_errors_total", code="cancelled") == 1, seconds=20)
        assert metric(url, "samovar_cache_misses_total") == 0


def test_health_follows_inference(make_app, serve_app, episode, refusal):
    app, faults = make_app(), [InferenceError("the device is lost")] * 3 + [KeyError("secret")]

    def fail(_):
        if faults:
            raise faults.pop(0)

    before_embedding(app, fail)
    with serve_app(app) as url, httpx.Client(base_url=url) as http:
        for _ in range(3):
            assert http.get("/health").status_code == 200
            refusal(http.post(URL, json=episode), 500, "inference_failed")
        refusal(http.get("/health"), 503, "unhealthy")
        assert (
            "secret" not in refusal(http.post(URL, json=episode), 500, "internal_error")["detail"]
        )
        assert http.post(URL, json=episode).status_code == 200
        assert http.get("/health").status_code == 200


def test_answers_from_the_cache_do_not_pass_for_health(make_app, serve_app, episode, refusal):
    app, faults = make_app(), []

    def fail(_):
        if faults:
            raise faults.pop()

    before_embedding(app, fail)
    with serve_app(app) as url, httpx.Client(base_url=url) as http:
        assert http.post(URL, json=episode).status_code == 200
        for _ in range(3):
            faults.append(InferenceError("the device is lost"))
            refusal(http.post(URL, json=episode), 500, "inference_failed")
            assert http.post(URL, json=episode).status_code == 200
        refusal(http.get("/health"), 503, "unhealthy")


def test_metrics(serve, episode):
    with serve() as url:
        for body in (episode, episode, {}):
            httpx.post(url + URL, json=body)
        httpx.get(f"{url}/classifiers/secret")
        assert metric(url, "samovar_cache_misses_total") == 5
        assert metric(url, "samovar_cache_hits_total") == 5
        assert metric(url, "samovar_errors_total", code="missing_field") == 1
        assert metric(url, "samovar_request_seconds_count", route=URL, status="200") == 2
        assert metric(url, "samovar_request_seconds_count", route="/classifiers/{name}") == 1
        for stage in ("embed", "head", "serialize"):
            assert metric(url, "samovar_stage_seconds_count", stage=stage) == 2


def test_sigterm_finishes_a_request_and_the_log_is_json(serve_process, episode, wait_until):
    process = serve_process("--max-classes", "7", SAMOVAR_MAX_SAMPLES="300")
    assert process.url.startswith("http://127.0.0.1:")
    limits = httpx.get(f"{process.url}/info").json()["limits"]
    assert (limits["max_classes"], limits["max_samples"]) == (7, 300)

    def refuses_connections():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", httpx.URL(process.url).port)) != 0

    def body():
        yield b" "
        wait_until(lambda: metric(process.url, "samovar_requests_admitted") == 1)
        process.send_signal(signal.SIGTERM)
        wait_until(refuses_connections)
        yield json.dumps(episode).encode()

    reply = httpx.post(process.url + URL, content=body(), headers={"X-Request-ID": "mine"})
    assert reply.json()["predictions"][0]["label"] == "red"
    assert reply.headers["x-request-id"] == "mine"
    process.wait(30)
    log = process.log.read_text()
    last = [json.loads(line) for line in log.splitlines()][-1]
    assert (last["request_id"], last["path"], last["status"]) == ("mine", URL, 200)
    assert episode["support"][0]["image"][:20] not in log


def test_a_damaged_bundle_is_named_at_start(serve_process, tiny_model, tmp_path):
    bundle = shutil.copytree(tiny_model, tmp_path / "bundle")
    (bundle / "head.safetensors").write_bytes(b"damaged")
    process = serve_process("--model", str(bundle))
    assert process.wait(30) == 1
    [line] = process.log.read_text().splitlines()
    assert "head.safetensors" in line


def test_cuda_that_cannot_load_fails_at_start(serve_process):
    process = serve_process("--device", "cuda", CUDA_VISIBLE_DEVICES="-1")
    assert process.wait(30) == 1
    assert "CUDA" in process.log.read_text().splitlines()[-1]


def test_an_episode_needs_no_database_library_and_no_connection(tiny_model, episode):
    script = """
import sys
from fastapi.testclient import TestClient
from samovar_server import Settings, create_app
assert "numpy" not in sys.modules
calls = []
sys.addaudithook(lambda event, _: calls.append(event))
with TestClient(create_app(Settings(model=sys.argv[1]))) as http:
    assert http.post("/episodes/predict", content=sys.stdin.read()).status_code == 200
assert not {"sqlalchemy", "alembic"} & sys.modules.keys()
assert not {"socket.connect", "socket.getaddrinfo", "socket.sendto"} & set(calls)
"""
    command = [sys.executable, "-c", script, tiny_model]
    subprocess.run(command, input=json.dumps(episode), text=True, check=True)
