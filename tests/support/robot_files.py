"""Small files in the layouts of LeRobot, robomimic and Diffusion Policy.

Every value says which episode and step it belongs to, so a test can tell where it went.
"""

import io
import json
from fractions import Fraction
from pathlib import Path

import av
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet
import zarr
from PIL import Image

FPS, HEIGHT, WIDTH, LENGTHS = 10, 64, 96, (7, 12, 5)
CAMERA, CELLS = "observation.images.top", "observation.images.wrist"


def state(episode, step):
    return np.float32([episode, step, 0.5])


def action(episode, step):
    return np.float32([episode + 0.25, step + 0.5])


def frame(episode, step):
    """Red on the left for the episode, and green on the right for the step."""
    pixels = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    pixels[:, : WIDTH // 2, 0], pixels[:, WIDTH // 2 :, 1] = 40 + 80 * episode, 20 + 18 * step
    return pixels


def read_frame(pixels):
    """The episode and step that a frame shows, whatever a codec or resizing did to it."""
    row, quarter = pixels[len(pixels) // 2].astype(float), pixels.shape[1] // 4
    return round((row[quarter, 0] - 40) / 80), round((row[-quarter, 1] - 20) / 18)


def steps_of(episodes):
    return [(episode, step) for episode in episodes for step in range(LENGTHS[episode])]


def write_video(path, steps, codec="libx264", dropped=()):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as file:
        stream = file.add_stream(codec, FPS, options={"g": "4", "crf": "10"})
        stream.height, stream.width, stream.pix_fmt = HEIGHT, WIDTH, "yuv420p"
        for number, step in enumerate(steps):
            picture = av.VideoFrame.from_ndarray(frame(*step), "rgb24")
            picture.pts, picture.time_base = number, Fraction(1, FPS)
            if number not in dropped:
                file.mux(stream.encode(picture))
        file.mux(stream.encode())


def write_table(path, columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(pa.table(columns), path)


def _png(step):
    Image.fromarray(frame(*step)).save(content := io.BytesIO(), "png")
    return {"bytes": content.getvalue(), "path": "frame.png"}


def _lerobot_table(path, steps, rewards):
    vector = pa.list_(pa.float32())
    columns = {
        "observation.state": pa.array([state(*each) for each in steps], vector),
        "action": pa.array([action(*each) for each in steps], vector),
        CELLS: [_png(each) for each in steps],
        "timestamp": np.float32([step / FPS for _, step in steps]),
        "frame_index": [step for _, step in steps],
        "episode_index": [episode for episode, _ in steps],
        "task_index": [0] * len(steps),
    }
    if rewards:  # as in LeRobot's own PushT, the flag is true in the last two frames
        columns["next.reward"] = np.float32([step for _, step in steps])
        columns["next.done"] = [step >= LENGTHS[episode] - 2 for episode, step in steps]
    write_table(path, columns)


def lerobot(version, root="robot", codec="libx264", rewards=False):
    root, picture = Path(root), [HEIGHT, WIDTH, 3]
    features = {"observation.state": ("float32", [3]), "action": ("float32", [2])}
    features |= {CAMERA: ("video", picture), CELLS: ("image", picture)}
    features |= dict.fromkeys(["frame_index", "episode_index", "task_index"], ("int64", [1]))
    features |= {"next.reward": ("float32", [1]), "next.done": ("bool", [1])} if rewards else {}
    info = {"codebase_version": version, "fps": FPS, "total_episodes": 3, "chunks_size": 2}
    info["features"] = {name: {"dtype": d, "shape": s} for name, (d, s) in features.items()}
    (root / "meta").mkdir(parents=True)
    info |= (_shared_files if version == "v3.0" else _own_files)(root, codec, rewards)
    (root / "meta/info.json").write_text(json.dumps(info))
    return root


def _own_files(root, codec, rewards):
    table = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
    video = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
    for n in range(3):
        keys = {"episode_chunk": n // 2, "episode_index": n, "video_key": CAMERA}
        _lerobot_table(root / table.format(**keys), steps_of([n]), rewards)
        write_video(root / video.format(**keys), steps_of([n]), codec)
    rows = [{"episode_index": n, "tasks": ["lift"], "length": LENGTHS[n]} for n in range(3)]
    (root / "meta/episodes.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return {"data_path": table, "video_path": video}


def _shared_files(root, codec, rewards):
    """Tables and videos are cut at different episodes, and one video has them out of order."""
    table = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
    video = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
    for file, (in_table, in_video) in enumerate([([0, 1], [0]), ([2], [2, 1])]):
        keys = {"chunk_index": 0, "file_index": file, "video_key": CAMERA}
        _lerobot_table(root / table.format(**keys), steps_of(in_table), rewards)
        write_video(root / video.format(**keys), steps_of(in_video), codec)
    starts = np.array([0, LENGTHS[2], 0])
    episodes = {"episode_index": [0, 1, 2], "length": LENGTHS, "data/file_index": [0, 0, 1]}
    episodes |= {"data/chunk_index": [0] * 3, f"videos/{CAMERA}/chunk_index": [0] * 3}
    episodes[f"videos/{CAMERA}/file_index"] = [0, 1, 1]
    episodes[f"videos/{CAMERA}/from_timestamp"] = starts / FPS
    episodes[f"videos/{CAMERA}/to_timestamp"] = (starts + LENGTHS) / FPS
    write_table(root / "meta/episodes/chunk-000/file-000.parquet", episodes)
    return {"data_path": table, "video_path": video}


def robomimic(path="lift.hdf5"):
    """demo_10 is the last episode. Each is done from its last but one step on."""
    with h5py.File(path, "w") as file:
        file.create_group("data").attrs["env_args"] = json.dumps({"env_name": "Lift"})
        for n, name in enumerate(["demo_0", "demo_2", "demo_10"]):
            demo, steps = file["data"].create_group(name), steps_of([n])
            demo["actions"], demo["states"] = [action(*s) for s in steps], np.ones((len(steps), 9))
            demo["dones"] = demo["rewards"] = (np.arange(len(steps)) >= len(steps) - 2).astype(int)
            for group, ahead in (("obs", 0), ("next_obs", 1)):
                demo[f"{group}/robot0_eef_pos"] = [state(e, t + ahead) for e, t in steps]
                demo[f"{group}/agentview_image"] = [frame(e, t + ahead) for e, t in steps]
        file["mask/train"] = np.array(["demo_10", "demo_0"], "S")
        file["mask/stale"] = np.array(["demo_0", "demo_7"], "S")
    return path


def replay_buffer(path="pusht.zarr"):
    """Its frames are floats, as those of the published PushT are."""
    root, steps = zarr.open_group(path, mode="w", zarr_format=2), steps_of(range(3))
    for name, value in {"state": state, "action": action, "img": frame}.items():
        rows = np.float32([value(*each) for each in steps])
        root.create_array(f"data/{name}", data=rows, chunks=(5, *rows.shape[1:]))
    root.create_array("meta/episode_ends", data=np.cumsum(LENGTHS))
    return path
