"""The fixtures that several files share."""

from vulkan_setup import lavapipe

__all__ = ["lavapipe"]
