"""The former home of names that are now in `fedta_sim.energy`."""

from fedta_sim.energy import Activity as Activity, LayerCounts as LayerCounts, count_events as count_events
