"""Readers of labelled images, one module for each format."""
