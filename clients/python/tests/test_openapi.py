"""schemathesis finds no 5xx, and no response that violates the served OpenAPI document."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

TESTS_DIRECTORY = Path(__file__).parent
MAX_EXAMPLES = os.environ.get("TEST_OPENAPI_EXAMPLES")


@pytest.mark.parametrize("role", ["agent", "merchant", "analyst", "admin"])
def test_responses_match_openapi_document(server, tmp_path, role):
    """Setting TEST_OPENAPI_EXAMPLES, such as to 100, enables every phase and a random seed."""
    short_run_options = ["-n", "8", "--phases", "examples,fuzzing", "--seed", "1"]
    command = [
        *[Path(sys.executable).with_name("schemathesis"), "--config-file"],
        *[TESTS_DIRECTORY / "schemathesis.toml", "run", f"{server.url}/openapi.json"],
        *["--header", f"Authorization: Bearer {server.create_key('harness-fuzzer', role)}"],
        *(["-n", MAX_EXAMPLES] if MAX_EXAMPLES else short_run_options),
    ]
    environment = {
        **os.environ,
        "SCHEMATHESIS_HOOKS": str(TESTS_DIRECTORY / "openapi_hooks.py"),
        "DRAFTFENCE_URL": server.url,
        "DRAFTFENCE_KEY": server.create_key("harness-agent"),
    }

    assert subprocess.run(command, cwd=tmp_path, env=environment, check=False).returncode == 0
    assert server.list_items("/v1/audit", kind="created"), (
        "no draft was created for a generated request"
    )
