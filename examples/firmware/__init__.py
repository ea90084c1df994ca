"""The demo model in int8, on an emulated Cortex-M."""
