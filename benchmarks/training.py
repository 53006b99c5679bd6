"""Training steps a second, beside a plain DataLoader loop on the same model and episodes.

    python benchmarks/training.py [--device cuda]

Both train a prototypical network on CONV-5 with Adam: 5-way 5-shot, 15 queries a class, two
episodes a step, from 32 px images in memory. The plain loop is the usual one (EasyFSL's has this
shape): a Dataset with ToTensor, a batch sampler of episodes, and float32.
"""

import argparse
import itertools
import random
import statistics
import time
from collections.abc import Callable, Iterator

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms.functional import to_tensor

from samovar_training import load_recipe
from samovar_training.data.images import ImageSet
from samovar_training.models.backbones import Conv5
from samovar_training.runs.processes import Process, pick_device
from samovar_training.trainer import Trainer

N_CLASSES, CLASS_SIZE, SIDE = 64, 600, 32
N_WAY, N_SHOT, N_QUERY, PER_STEP = 5, 5, 15, 2
PIXELS = np.random.default_rng(0).integers(0, 256, (N_CLASSES * CLASS_SIZE, SIDE, SIDE, 3), "uint8")
ROUNDS, STEPS_A_ROUND = 7, 5

Step = Callable[[], object]


def samovar_loop(device: torch.device, precision: str) -> Step:
    changes = [f"episodes.per_step={PER_STEP}", "backbone.dropout=0", f"precision={precision}"]
    recipe = load_recipe("cifar-fs-protonet-5shot", changes)
    images = ImageSet.of(torch.from_numpy(PIXELS).to(device), [[CLASS_SIZE] * N_CLASSES])
    trainer, steps = Trainer(recipe, images, Process(device)), itertools.count()
    return lambda: trainer.step(next(steps))


class Pictures(Dataset[Tensor]):
    def __getitem__(self, index: int) -> Tensor:
        return to_tensor(Image.fromarray(PIXELS[index]))


def episode_indices() -> Iterator[list[int]]:
    while True:
        yield [
            label * CLASS_SIZE + index
            for label in random.sample(range(N_CLASSES), N_WAY)
            for index in random.sample(range(CLASS_SIZE), N_SHOT + N_QUERY)
        ]


def plain_loop(device: torch.device) -> Step:
    network = Conv5(width=64, image_size=SIDE, dropout=0).to(device)
    optimizer = torch.optim.Adam(network.parameters(), lr=1e-4)
    loader = iter(DataLoader(Pictures(), batch_sampler=episode_indices()))
    truth = torch.arange(N_WAY, device=device).repeat_interleave(N_QUERY)

    def step() -> None:
        optimizer.zero_grad()
        for images in itertools.islice(loader, PER_STEP):
            features = network.extract(images.to(device), None).unflatten(0, (N_WAY, -1))
            prototypes, queries = features[:, :N_SHOT].mean(1), features[:, N_SHOT:].flatten(0, 1)
            cross_entropy(-(torch.cdist(queries, prototypes) ** 2), truth).backward()
        optimizer.step()

    return step


def steps_a_second(step: Step, device: torch.device) -> float:
    started = time.perf_counter()
    for _ in range(STEPS_A_ROUND):
        step()
    torch.get_device_module(device).synchronize()
    return STEPS_A_ROUND / (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="auto")
    device = pick_device(parser.parse_args().device)
    loops = {
        "Plain DataLoader loop": plain_loop(device),
        "Samovar, precision=float32": samovar_loop(device, "float32"),
        "Samovar, precision=auto": samovar_loop(device, "auto"),
    }
    # The loops take turns, so that a busy machine slows all alike. The first round warms up.
    rounds = [[steps_a_second(s, device) for s in loops.values()] for _ in range(ROUNDS + 1)][1:]
    print(f"{device}, {torch.get_num_threads()} threads; medians of {ROUNDS} rounds")
    for column, name in enumerate(loops):
        rate = statistics.median(rates[column] for rates in rounds)
        ratio = statistics.median(rates[column] / rates[0] for rates in rounds)
        print(f"{name:28}{rate:8.2f} steps/s{ratio:7.2f}×")


if __name__ == "__main__":
    main()
