"""Exact mathematics on finite models."""
