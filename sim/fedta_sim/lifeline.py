"""The former home of names that are now in `fedta_sim.system`."""

from fedta_sim.system import when_input_closes as when_input_closes
