"""The former home of names that are now in `fedta_hardware.target`."""

from fedta_hardware.target import LOIHI_2 as LOIHI_2, Target

ChipLimits = Target
