"""Loihi's fixed-point formats, as Lava's CUBA neuron and dense connection declare them."""

DECAY_BITS = 12
DECAY_ONE = 1 << DECAY_BITS  # a decay of this much forgets everything in one step
MAX_VOLTAGE_DECAY = DECAY_ONE - 1

STATE_SHIFT = 6  # weights, biases and thresholds are shifted by this much into the state
STATE_LIMIT = 1 << 23

MAX_THRESHOLD = (1 << 17) - 1
MAX_BIAS = (1 << 12) - 1
MAX_SYNAPTIC_INPUT = (1 << 15) - 1
MAX_DELAY_STEPS = 62
DELAY_BITS = 6

# Eight bits with a sign: the even numbers in this range.
WEIGHT_BITS = 8
MIN_WEIGHT = -256
MAX_WEIGHT = 254

GRADED_MESSAGE_BITS = 16
