import json
import subprocess

import pytest
from minari.storage import get_dataset_path

from rlx.datasets import read_episodes
from rlx.datasets.minari.download import _follow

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
        monkeypatch.setattr("rlx.datasets.minari.download.SILENT_SECONDS", 4)
        yield server


@pytest.mark.slow
@pytest.mark.parametrize("hub", ["farama-minari"], indirect=True)
def test_a_download_goes_on_from_where_it_broke_off(hub, cli):
    size = len(hub.files["pendulum-v0/data/main_data.hdf5"])
    hub.stall_after = size // 2
    assert (cli("inspect", ID).status, get_dataset_path(ID).exists()) == (2, False)
    hub.stall_after = None
    done = cli("inspect", ID)
    assert (done.status, f"/{size // 1000:,} kB" in done.err) == (0, True), done.err
    assert size <= hub.sent < 1.1 * size
    assert len(list(read_episodes(ID))) == 30


def test_a_large_files_progress_shows_when_a_small_file_reports_last(capsys):
    reports = "400000 500000\n500000 500000\n900 900"
    with subprocess.Popen(["echo", reports], stdout=subprocess.PIPE) as process:
        _follow(process)
    assert "500/500 kB" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize("hub", ["someone"], indirect=True)
def test_a_slow_link_and_another_owners_id(hub):
    hub.delay = 0.7  # together, its answers take longer than silence may
    assert len(list(read_episodes(f"hf://someone/{ID}"))) == 30
    assert not get_dataset_path(ID).exists()
