"""The former home of names that are now in `fedta_hardware.quantize`."""

from fedta_hardware.quantize import compare_decays as compare_decays
