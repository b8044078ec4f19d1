"""d3rlpy's side of benchmarks/speed. It prints the steady updates a second."""

import json
import sys
import time

import d3rlpy
import torch
from d3rlpy_offline import transitions


def main(job: dict) -> None:
    torch.set_num_threads(job["threads"])
    (first, last), times = job["window"], []
    if job["name"] == "bc_pong":
        scaler = d3rlpy.preprocessing.PixelObservationScaler()
        config = d3rlpy.algos.DiscreteBCConfig(batch_size=128, observation_scaler=scaler)
        data = transitions(job["data"], discrete=True, stack=4)
    else:
        config = d3rlpy.algos.IQLConfig(batch_size=256)
        data = transitions(job["data"], discrete=False)

    def clock(model: object, epoch: int, step: int) -> None:
        if step in (first, last):
            times.append(time.monotonic())

    config.create().fit(
        data,
        n_steps=last,
        n_steps_per_epoch=last,
        logger_adapter=d3rlpy.logging.NoopAdapterFactory(),
        show_progress=False,
        callback=clock,
    )
    print((last - first) / (times[1] - times[0]))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
