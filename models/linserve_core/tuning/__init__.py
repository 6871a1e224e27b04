"""What is learnt from folds of the training rows: penalties, calibration and thresholds."""
