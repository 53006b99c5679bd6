import subprocess
import sys


def test_schemathesis_finds_no_server_error_and_no_undocumented_reply(connect, support, tmp_path):
    checks = "not_a_server_error,content_type_conformance,response_schema_conformance"
    with connect() as http:
        http.put("/classifiers/colours", json={"support": support("red", "blue")})
        url = str(http.base_url.join("/openapi.json"))
        options = f"--checks {checks} --phases examples,coverage,fuzzing --max-examples 5"
        options += " --suppress-health-check too_slow --request-timeout 120"
        command = [sys.executable, "-m", "schemathesis.cli", "run", url, *options.split()]
        subprocess.run([*command, "--generation-deterministic"], cwd=tmp_path, check=True)
        assert 'status="422"' in http.get("/metrics").text  # it did run


def test_the_examples_work(http):
    paths = http.get("/openapi.json").json()["paths"]

    def send_example(method, path):
        example = paths[path][method]["requestBody"]["content"]["application/json"]["example"]
        return http.request(method, path.format(name="colours"), json=example).raise_for_status()

    send_example("put", "/classifiers/{name}")
    for path, answers in [
        ("/episodes/predict", "predictions"),
        ("/classifiers/{name}/predict", "predictions"),
        ("/classifiers/{name}/suggest", "suggestions"),
    ]:
        assert send_example("post", path).json()[answers][0]["label"] == "red"
