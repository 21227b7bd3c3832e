"""The former home of names that are now in `fedta_sim.system`."""

from fedta_sim.system import cache_folder as cache_folder
