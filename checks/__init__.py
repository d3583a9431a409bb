"""Slow checks of the release binary on real models. Usage: bench/python -m pytest"""
