"""The field's named estimators of fractal dimension, for `fractal_dimension`."""
