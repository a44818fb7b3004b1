"""The one training loop.

Training, validation and the final test all advance in small units of work, and the state between
any two units can be saved. So a run can stop anywhere, and continue to the very same weights.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from rpmlib.data.batches import Panels, as_input
from rpmlib.progress import Forecast, progress_bar
from rpmlib.training.checkpoints import Checkpoints
from rpmlib.training.distributed import World
from rpmlib.training.evaluation import checked_scores, evaluating
from rpmlib.training.memory import micro_batch_for
from rpmlib.training.optimizers import learning_rate
from rpmlib.training.signals import Stop
from rpmlib.training.spec import RunSpec
from rpmlib.training.state import State
from rpmlib.training.trainer import Trainer, training_batches


def fit(spec: RunSpec, world: World, stop: Stop) -> None:
    """Train and test, from the start or from the checkpoint, until the run ends or must pause."""
    settings, device = spec.settings, spec.device
    model = spec.initial_model()
    micro_batch = world.broadcast(micro_batch_for(spec.spare_model, settings, device))
    trainer = Trainer(model, settings, device, micro_batch)
    batches = training_batches(settings, spec.train, model.image_size, device)
    val = Panels(spec.val, model.image_size, device)
    state = State(spec, trainer, world)
    bars = {"delay": 0, "disable": world.rank > 0}

    with Checkpoints(state, stop) as checkpoints:  # restores the state; a pause leaves this block
        progress = state.progress
        with progress_bar("training", spec.steps, "steps", initial=progress.step, **bars) as bar:
            forecast = Forecast(bar)
            while not state.training_has_ended():
                if state.validation_is_due():
                    scores = predict(val, state, after_batch=checkpoints.save_if_due)
                    accuracy = state.record_validation(scores)  # keeps the best weights
                    bar.set_postfix_str(f"val {accuracy:.1f}%", refresh=False)
                else:
                    state.seed()
                    batch = batches.get(progress.step, world.rank, world.size)
                    if spec.augment:
                        batch = batch._replace(panels=spec.augment(batch.panels))
                    for loss, metrics in trainer.forward(batch):  # once, unless memory is short
                        loss.backward()
                        state.metric_sums += metrics
                    lr = learning_rate(settings, progress.step, spec.steps, state.epoch)
                    trainer.step(lr)
                    state.record_step(lr)
                    bar.update()
                    forecast.update()
                checkpoints.save_if_due()

        model.load_state_dict(state.best_weights)
        test = Panels(spec.test, model.image_size, device)
        with progress_bar("testing", len(spec.test), "puzzles", **bars) as bar:

            def after_batch() -> None:
                bar.update(len(state.scores) - bar.n)
                checkpoints.save_if_due()

            checkpoints.finish(predict(test, state, after_batch))


def predict(panels: Panels, state: State, after_batch: Callable[[], None]) -> Tensor:
    """Return the (N, 8) scores, in fp32. Those so far are part of the state."""
    model, world, count = state.trainer.model, state.world, len(panels.puzzles)
    world.broadcast_tensors(model.buffers())  # each process has its own batch-norm statistics
    batch_size = state.trainer.micro_batch * world.size
    while (done := len(state.scores)) < count:
        rows = torch.arange(done, min(done + batch_size, count), device=panels.device)
        scores = state.scores.new_zeros(len(rows), 8)
        state.seed(f" scoring {done}")  # for a model that draws at random even here
        if len(mine := rows[world.rank :: world.size]):
            with evaluating(model):
                scores[mine - done] = checked_scores(model, as_input(panels[mine]))
        state.scores = torch.cat([state.scores, world.sum(scores)])
        after_batch()
    state.check_finite()
    return state.scores
