"""Splits and cross-validation, and what they choose: penalties, calibration and thresholds."""
