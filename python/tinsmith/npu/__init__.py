"""The NPU back end's Python half: its files, and Arm's compiler Vela."""
