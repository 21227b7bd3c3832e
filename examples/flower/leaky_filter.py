"""Nodes that sample at different steps learn one leaky filter's time constant, which is 100 ms.

The model is `α = exp(−exp(log_step))` alone. In a PyTorch app, send `ArrayRecord(model.state_dict())` instead.
"""

import numpy as np
from flwr.app import Array, ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp

from fedta.flower import FedTA

server = ServerApp()
client = ClientApp()


@server.main()
def main(grid: Grid, context: Context) -> None:
    strategy = FedTA(dt_seconds=0.02, fraction_evaluate=0)
    result = strategy.start(grid, ArrayRecord({"log_step": Array(np.array([-1.5]))}), num_rounds=1)
    for dt in (0.01, 0.025, 0.04):
        log_step = strategy.arrays_at(result.arrays, dt)["log_step"].numpy()[0]
        print(f"At {1000 * dt:g} ms the time constant is {1000 * dt / np.exp(log_step):.1f} ms")


@client.query()
def tell_step(message: Message, context: Context) -> Message:
    step = MetricRecord({"dt-seconds": context.node_config["dt-seconds"]})
    return Message(RecordDict({"step": step}), reply_to=message)


@client.train()
def train(message: Message, context: Context) -> Message:
    recording = np.exp(-np.arange(0, 1, context.node_config["dt-seconds"]) / 0.1)
    before, after = recording[:-1], recording[1:]
    log_step = message.content["arrays"]["log_step"].numpy()
    for _ in range(20):  # Gauss-Newton steps
        alpha = np.exp(-np.exp(log_step))
        log_step = log_step + (before @ (alpha * before - after)) / (before @ before * alpha * np.exp(log_step))
    arrays, metrics = ArrayRecord({"log_step": Array(log_step)}), MetricRecord({"num-examples": len(before)})
    return Message(RecordDict({"arrays": arrays, "metrics": metrics}), reply_to=message)
