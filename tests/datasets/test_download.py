import json
import subprocess
import sys
import time

import minari
import pytest
from minari.storage import get_dataset_path

from rlx.datasets import read_episodes

from helpers import record
from hub_server import Hub

ID = "group/pendulum-v0"


@pytest.fixture
def hub(request, monkeypatch, tmp_path):
    data = get_dataset_path(record("Pendulum-v1", 30, 200)) / "data"
    metadata = json.loads((data / "metadata.json").read_text()) | {"dataset_id": ID}
    files = {
        "namespace_metadata.json": json.dumps({"datasets": [ID]}).encode(),
        "pendulum-v0/data/metadata.json": json.dumps(metadata).encode(),
        "pendulum-v0/data/main_data.hdf5": (data / "main_data.hdf5").read_bytes(),
    }
    with Hub(f"{request.param}/group", files) as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "huggingface"))
        monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
        yield server


def inspecting(dataset_id):
    """In a new process, since Hugging Face's client reads its server's address on import."""
    command = [sys.executable, "-m", "rlx", "inspect", dataset_id, "--json"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


@pytest.mark.slow
@pytest.mark.parametrize("hub", ["farama-minari"], indirect=True)
def test_half_a_download_never_passes_for_a_dataset(hub):
    hub.stall_after = len(hub.files["pendulum-v0/data/main_data.hdf5"]) // 2
    with inspecting(ID) as process:
        while not hub.sent and process.poll() is None:
            time.sleep(0.05)
        process.kill()
    assert hub.sent
    assert not get_dataset_path(ID).exists()
    assert not minari.list_local_datasets()
    hub.stall_after = None
    out, err = inspecting(ID).communicate()
    assert json.loads(out or "{}").get("episodes") == 30, err
    assert [path.name for path in get_dataset_path(ID).iterdir()] == ["data"]


@pytest.mark.slow
@pytest.mark.parametrize("hub", ["someone"], indirect=True)
def test_another_owners_id(hub):
    _, err = inspecting(f"hf://someone/{ID}").communicate()
    assert get_dataset_path(f"someone/{ID}").exists(), err
    assert len(list(read_episodes(f"hf://someone/{ID}"))) == 30
    assert not get_dataset_path(ID).exists()
