"""The choices that a file's extension leaves open."""

from terrain_pipeline.validation import Model, Number, Positive


class Style(Model):
    heightmap: bool = False
    """Write a .png as 16-bit heights, in place of a shaded relief."""
    exaggeration: Positive | None = None
    """Stretch a mesh or a picture upwards. By default a mesh is to scale."""
    sea_level: Number | None = None
    """Colour a picture or a glTF mesh blue up to this height in metres."""
