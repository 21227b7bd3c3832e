"""The settings that a [privacy] section needs, and those that it rules out."""

from fedta.config.recipes import AnyConfig
from fedta.encoders.signals import SignalEncoder


def check_private(config: AnyConfig) -> AnyConfig:
    """Refuse the settings that would break the privacy guarantee, or that private training does not support."""
    if config.privacy is None:
        return config
    model = config.model
    refused = {
        "model.batch_norm: its statistics mix samples, and would leave the client without noise": (
            model.batch_norm and not (config.trains == "readout" and config.training.freeze_statistics)
        ),
        "augment.cutmix: it lets one sample change another's gradient": config.augment.cutmix,
        "augment.swap_waves: it lets one sample change another's gradient": config.augment.swap_waves,
        "training.activity_penalty: it is a mean over the batch's samples": config.training.activity_penalty,
        "training.class_weights: private training weighs all classes alike": config.training.class_weights,
        "training.label_smoothing: private training takes the labels as they are": config.training.label_smoothing,
        "model.learn_delays: only the weights are clipped and trained": model.learn_delays,
        "model.channel_delay: DP-SGD takes each sample's gradient from the input as it is": (
            model.channel_delay and config.trains == "all"
        ),
    }
    for reason, asked in refused.items():
        if asked:
            raise ValueError(f"[privacy] rules out {reason}. Leave that key unset.")
    if config.unit == "person" and config.trains == "all":
        raise ValueError(
            'privacy.unit = "person" needs privacy.trains = "readout": DP-SGD, which trains all layers, clips each '
            "sample and not each person"
        )
    if config.unit == "person" and config.federation.dirichlet:
        raise ValueError('privacy.unit = "person" keeps a person\'s samples together, so leave dirichlet unset')
    encoder = config.encoder
    if encoder.missing and not (isinstance(encoder, SignalEncoder) and encoder.scaled_by):
        raise ValueError(f"[privacy] needs {encoder.missing}: this encoder cannot be fitted to noised estimates")
    if config.trains == "all" and config.clipping == "temporal" and not config.spiking:
        raise ValueError(f'privacy.clipping = "temporal" needs a spiking neuron, and {model.neuron} does not spike')
    return config
