"""The loop that fine-tunes both full-size models: discriminative learning rates on one cycle."""

import logging
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch

from tickertide.models.tagger.teachers import Pass, Teacher, like_lengths

log = logging.getLogger(__name__)

Loss = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


class Schedule(NamedTuple):
    epochs: int
    rate: float  # the top layer's peak
    layer_decay: float = 0.92  # each layer's rate over that of the one above
    head_rate: float = 5e-4
    frozen: float = 0.25  # the share of layers, from the bottom, that stay as the embeddings do
    batch_tokens: int = 768
    seed: int = 0


def half_precision(device: str) -> torch.autocast:
    """bf16 where the hardware has it: four times fp32's speed on such a CPU, and slower on any other."""
    native = torch.cuda.is_bf16_supported() if device == "cuda" else torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device, torch.bfloat16, enabled=native)


def shuffled_batches(lengths: Sequence[int], tokens: int, rng: np.random.Generator) -> list[list[int]]:
    batches = like_lengths((np.array(lengths) + rng.random(len(lengths))).tolist(), tokens)
    return [batches[index] for index in rng.permutation(len(batches))]


def fine_tune(
    teacher: Teacher,
    passes: Sequence[Pass],
    labels: Sequence[Sequence[int]],
    loss: Loss,
    schedule: Schedule,
    after_epoch: Callable[[], str],
) -> None:
    """`labels` holds one class for each read of each pass, or -1. `loss` sums over a batch."""
    device = teacher.head.weight.device.type
    rng = np.random.default_rng(schedule.seed)
    epochs = [
        shuffled_batches([len(one.ids) for one in passes], schedule.batch_tokens, rng)
        for _ in range(schedule.epochs)
    ]
    optimizer = torch.optim.AdamW(_groups(teacher, schedule), betas=(0.9, 0.98), eps=1e-6, fused=True)
    cycle = torch.optim.lr_scheduler.OneCycleLR(
        optimizer,
        max_lr=[group["lr"] for group in optimizer.param_groups],
        total_steps=max(sum(map(len, epochs)), 20),
        pct_start=0.1,
        anneal_strategy="linear",
    )
    for epoch, batches in enumerate(epochs, 1):
        teacher.train()
        started, losses = time.monotonic(), []
        for step, batch in enumerate(batches, 1):
            wanted = torch.tensor([label for index in batch for label in labels[index]], device=device)
            with half_precision(device):
                logits = teacher([passes[index] for index in batch])
            # A fixed divisor gives an example the same weight in a batch of long texts as in one of short.
            mean = loss(logits, wanted) * len(batches) / len(passes)
            mean.backward()
            torch.nn.utils.clip_grad_norm_(teacher.parameters(), 2.0, foreach=True)
            optimizer.step()
            cycle.step()
            optimizer.zero_grad()
            losses.append(mean.item())
            if step % 50 == 0:
                pace, recent = (time.monotonic() - started) / step, np.mean(losses[-50:])
                log.info(f"epoch {epoch}, step {step}/{len(batches)}: loss {recent:.3f}, {pace:.2f} s a step")
        teacher.eval()
        with half_precision(device):
            log.info(f"epoch {epoch}/{schedule.epochs}: {after_epoch()}")


def _groups(teacher: Teacher, schedule: Schedule) -> list[dict]:
    teacher.encoder.requires_grad_(False)
    layers = teacher.encoder.encoder.layer
    groups = [{"params": list(teacher.head.parameters()), "lr": schedule.head_rate}]
    for depth, layer in enumerate(reversed(layers[int(len(layers) * schedule.frozen) :])):
        layer.requires_grad_(True)
        groups.append({"params": list(layer.parameters()), "lr": schedule.rate * schedule.layer_decay**depth})
    return groups
