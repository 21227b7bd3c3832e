"""The end of a run on a device, which exports the model for its time step and scores it on its test data."""

from fedta.config.specs import privacy_of
from fedta.data.batches import Samples
from fedta.data.dataset import Dataset
from fedta.data.people import taking_part
from fedta.federation.client import Client
from fedta.model.global_model import CPU
from fedta.remote.protocol.messages import SHARED_COUNTS, DeviceScore, Finished, Spending
from fedta.runs.folder import RunFolder
from fedta.runs.model import Model
from fedta.runs.model_file import save_model
from fedta.runs.results import Origin, Participant
from fedta.runs.training_data import TrainingData, rows_of
from fedta.runs.verdict import record_results
from fedta.stages.export_file import final_entry
from fedta.stages.summarize import History, new_results, privacy_spent
from fedta.stages.training_data import count_test_in_training, drift_of_test, record_of, training_profile


def finish_on_device(
    model: Model,
    client: Client | None,
    dataset: Dataset,
    history: History,
    folder: RunFolder,
    origin: Origin | None,
    only_masked: bool,
) -> Finished:
    """Save, export and score the final model in the device's folder, and return what the server may know of it.

    A private device reports its spending and keeps its score, which carries no noise.
    """
    config, resolution, secret = model.config, model.config.resolutions[0], privacy_of(model.config).secret
    test = dataset.test
    folder.write_config(config)
    save_model(folder.model_file, model)
    entry = final_entry(model, resolution, folder, test)
    trained = trained_on(model.classes, client.samples, client.dt_ns) if client else None
    if test is not None:  # a private device has refused any copies before it trained
        entry.test_in_training = count_test_in_training(trained, test, config) if trained and not secret else 0
        entry.drift = drift_of_test(training_profile(dataset, config), test, dataset.classes, config)
    elif not secret:
        entry.notes.append("this device has no test samples, so its file is not scored or checked in Lava")
    samples = (client.stated_size or None) if client else 0
    about = Participant(name=config.clients[0].name, resolution=resolution, samples=samples)
    privacy = privacy_spent(model, [client]) if client else None
    if privacy:
        privacy.own_only = True
    hardware = client.samples.device if client else CPU
    results = new_results(model, history, [about], hardware.type, [entry], privacy)
    results.role, results.secure_aggregation = "device", only_masked if client else None
    people = [*trained.people] if trained else []
    if config.unit == "person":  # who takes part is public, but not who has samples
        people = taking_part(dataset)
    results.training_people = people or None
    results.record_origin(origin)
    record_results(folder, results)
    if secret:
        return Finished(score=None, spending=Spending(**dict(privacy.clients[0])) if privacy else None)
    if not entry.test_samples:
        return Finished(score=None, spending=None, training_people=people)
    shared = {
        "counts": {kind: layers for kind, layers in entry.counts if layers and kind in SHARED_COUNTS},
        "overflows": [(problem.limit, problem.message) for problem in entry.overflows],
        "lava": entry.lava and (entry.lava.samples, entry.lava.mismatches),
    }
    score = DeviceScore.model_validate(entry.model_dump() | shared)
    return Finished(score=score, spending=None, temperature=model.temperature, training_people=people)


def trained_on(classes: tuple[str, ...], shard: Samples, dt_ns: int) -> TrainingData:
    """Return the record of a device's training samples."""
    return record_of(classes, rows_of(0, shard.labels, dt_ns, shard.fingerprints), [shard])
