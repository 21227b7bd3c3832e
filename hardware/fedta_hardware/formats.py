"""The former home of numbers that are now in `fedta_hardware.target`."""

from fedta_hardware.target import FORMATS

DECAY_ONE = FORMATS.decay_one
MAX_DELAY_STEPS = FORMATS.max_delay_steps
GRADED_MESSAGE_BITS = FORMATS.graded_message_bits
WEIGHT_BITS = FORMATS.weight_bits
