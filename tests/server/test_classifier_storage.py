"""What saved classifiers survive: crashes, other models, other versions and lost databases."""

import base64
import io
import json
import os
import random
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

import httpx
import onnx
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from PIL import Image

from samovar_model.bundle import Bundle, save_bundle
from samovar_server.classifiers.database import Database
from samovar_server.classifiers.database.tables import metadata

FIXTURE = Path(__file__).parents[1] / "fixtures/classifiers-v1.db"


def test_migrations_build_the_tables_that_the_code_uses(new_database):
    with closing(Database(new_database())) as database, database.writing("") as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_version_1_database_still_answers(connect, image, tmp_path):
    with connect(database=f"sqlite:///{shutil.copy(FIXTURE, tmp_path)}") as http:
        assert http.get("/classifiers/colours").json()["labels"] == {"blue": 2, "red": 2}
        reply = http.post("/classifiers/colours/predict", json={"queries": [image("blue", 9)]})
        assert reply.json()["predictions"][0]["label"] == "blue"


def test_a_newer_database_is_refused(connect, new_database, support, episode, refusal):
    url = new_database()
    with closing(Database(url)) as database:
        with database.writing("") as connection:
            connection.execute(sa.text("UPDATE alembic_version SET version_num = '99'"))
        with connect(database=url) as http:
            reply = http.put("/classifiers/a", json={"support": support("red")})
            assert "99" in refusal(reply, 503, "database_too_new")["detail"]
            assert http.post("/episodes/predict", json=episode).status_code == 200
        with database.writing("") as connection:
            assert connection.scalar(sa.text("SELECT count(*) FROM classifiers")) == 0


def test_a_refused_file_is_untouched(connect, tmp_path, refusal):
    newer, other = tmp_path / "newer.db", tmp_path / "notes.txt"
    with closing(sqlite3.connect(newer)) as connection:
        connection.executescript("CREATE TABLE alembic_version AS SELECT '99' AS version_num")
    other.write_text("not a database")
    for file, code in [(newer, "database_too_new"), (other, "storage_unavailable")]:
        before = file.read_bytes()
        with connect(database=f"sqlite:///{file}") as http:
            refusal(http.get("/classifiers"), 503, code)
        assert file.read_bytes() == before


@pytest.mark.parametrize("url", ["classifiers.db", "mysql://me:secret@127.0.0.1/a", "sqlite://"])
def test_a_bad_url_says_what_is_expected(connect, refusal, url):
    with connect(database=url) as http:
        problem = refusal(http.get("/classifiers"), 503, "storage_unavailable")
    assert "sqlite:///FILE" in problem["detail"]


@pytest.fixture
def other_model(tiny_model, tmp_path):
    """The tiny model with its features negated, so that the first one's would mislead it."""
    bundle, backbone = Bundle.load(tiny_model), onnx.load(tiny_model / "backbone.onnx")
    last = backbone.graph.node[-1]
    backbone.graph.node.append(onnx.helper.make_node("Neg", ["before"], last.output))
    last.output[0] = "before"
    save_bundle(tmp_path / "other", bundle.manifest, bundle.params, backbone.SerializeToString())
    return tmp_path / "other"


def test_another_model_embeds_the_copies_again_once(
    connect, new_database, other_model, support, picture, image
):
    large = io.BytesIO()
    Image.open(io.BytesIO(picture("green"))).resize((900, 900)).save(large, "BMP")
    green = {"label": "green", "image": base64.b64encode(large.getvalue()).decode()}
    examples, ask = [*support("red", "blue"), green], {"queries": [image("teal")]}

    database = new_database()
    with connect(database=database) as http:
        http.put("/classifiers/a", json={"support": examples}).raise_for_status()
    for embedded in (5 + 1, 1):
        with connect(database=database, model=str(other_model)) as http:
            [saved] = http.post("/classifiers/a/predict", json=ask).json()["predictions"]
            assert f"samovar_cache_misses_total {embedded}.0" in http.get("/metrics").text
            reply = http.post("/episodes/predict", json={"support": examples, **ask})
            expected = reply.json()["predictions"][0]["probabilities"]
            assert saved["probabilities"] == pytest.approx(expected, abs=0.02)


def test_a_lost_database_is_a_503_until_it_is_back(connect, postgres, episode, support, refusal):
    with connect(database=postgres.new_database()) as http:
        http.put("/classifiers/a", json={"support": support("red")}).raise_for_status()
        postgres.stop()
        try:
            refusal(http.get("/classifiers/a"), 503, "storage_unavailable")
            assert http.post("/episodes/predict", json=episode).status_code == 200
            assert http.get("/health").status_code == 200
        finally:
            postgres.start()
        assert http.get("/classifiers/a").json()["n_examples"] == 2


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_full_disk_is_a_503_and_loses_nothing(serve_process, support, episode, refusal, tmp_path):
    process = serve_process()
    with httpx.Client(base_url=process.url, timeout=60) as http:
        http.put("/classifiers/a", json={"support": support("red")}).raise_for_status()
        assert (tmp_path / "samovar/classifiers.db").exists()
        unlimited, more = resource.RLIM_INFINITY, {"support": support("blue", shots=300)}
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (100_000, unlimited))
        refusal(http.post("/classifiers/a/examples", json=more), 503, "storage_unavailable")
        assert http.post("/episodes/predict", json=episode).status_code == 200
        assert http.get("/classifiers/a").json()["labels"] == {"red": 2}
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
        assert http.post("/classifiers/a/examples", json=more).json()["n_examples"] == 302


# Starting twenty services would take a minute, so this imports once and forks one for each line.
FORKER = """
import os, sys
import psycopg, samovar_server.classifiers.store, sqlalchemy.dialects.postgresql.psycopg
from samovar_server import Settings
from samovar_server import run
for _ in sys.stdin:
    if not os.fork():
        print(os.getpid(), file=sys.stderr, flush=True)
        run(Settings(model=sys.argv[1], database=sys.argv[2], port=0))
    os.wait()
"""


def test_kill_9_during_writes(new_database, tiny_model, connect, image):
    database, labels, acknowledged, rng = new_database(), count(), set(), random.Random(0)
    images = [image("red", seed) for seed in range(20)]

    def write(url, wrote):
        """Each request adds twenty examples under a label of its own."""
        with httpx.Client(timeout=60) as http, suppress(httpx.TransportError):
            for label in labels:
                examples = [{"label": label, "image": text} for text in images]
                reply = http.post(f"{url}/classifiers/a/examples", json={"support": examples})
                reply.raise_for_status()
                acknowledged.add(str(label))
                wrote.set()

    command = [sys.executable, "-c", FORKER, tiny_model, database]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as forker, ThreadPoolExecutor(3) as pool:
        for _ in range(20):
            print(file=forker.stdin, flush=True)
            pid = int(next(line for line in forker.stderr if line.strip().isdigit()))
            try:
                started = next(line for line in forker.stderr if "serving on" in line)
                url, wrote = json.loads(started)["message"].split()[-1], threading.Event()
                writers = [pool.submit(write, url, wrote) for _ in range(3)]
                assert wrote.wait(60)
                time.sleep(rng.uniform(0, 0.05))
            finally:
                os.kill(pid, signal.SIGKILL)
            for writer in writers:
                writer.result()

    with connect(database=database) as http:
        stored = http.get("/classifiers/a").json()["labels"]
        assert acknowledged <= stored.keys()
        assert set(stored.values()) == {20}
        http.post("/classifiers/a/predict", json={"queries": []}).raise_for_status()
        assert "samovar_cache_misses_total 0.0" in http.get("/metrics").text  # no embedding is lost
